"""A run of the command that is stopped with Ctrl+C."""

from tinynorm.cli import main
from tinynorm.toy import saved


def stop_after_first_save(arguments, monkeypatch):
    write = saved.write

    def stop(run, path):
        write(run, path)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(saved, "write", stop)
        assert main(arguments) == 130
