"""Salt's functions that run a command. Here they are Brine's."""

from typing import Any

from brine_host import builtin


def _call(function: str, cmd: Any, kwargs: Any) -> Any:
    return builtin.function(f"cmd.{function}", {}, {}, lambda _: None)(cmd, **kwargs)


def run(cmd: Any, **kwargs: Any) -> Any:
    return _call("run", cmd, kwargs)


def run_all(cmd: Any, **kwargs: Any) -> Any:
    return _call("run_all", cmd, kwargs)


def run_stdout(cmd: Any, **kwargs: Any) -> Any:
    return _call("run_stdout", cmd, kwargs)


def run_stderr(cmd: Any, **kwargs: Any) -> Any:
    return _call("run_stderr", cmd, kwargs)


def retcode(cmd: Any, **kwargs: Any) -> Any:
    return _call("retcode", cmd, kwargs)


def shell(cmd: Any, **kwargs: Any) -> Any:
    return _call("shell", cmd, kwargs)


_run_quiet, _run_all_quiet, _retcode_quiet = run, run_all, retcode
