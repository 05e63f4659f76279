"""Small data sets, small models, and one loop that trains them."""

from tinynorm.toy.comparing import compare
from tinynorm.toy.comparison import Comparison
from tinynorm.toy.convnet import ConvNet
from tinynorm.toy.digits import digits
from tinynorm.toy.history import History
from tinynorm.toy.mlp import MLP
from tinynorm.toy.saved import load
from tinynorm.toy.text import Corpus, text
from tinynorm.toy.training import fit
from tinynorm.toy.transformer import Transformer
from tinynorm.toy.voxels import VoxelNet, voxels

__all__ = [
    "MLP",
    "Comparison",
    "ConvNet",
    "Corpus",
    "History",
    "Transformer",
    "VoxelNet",
    "compare",
    "digits",
    "fit",
    "load",
    "text",
    "voxels",
]
