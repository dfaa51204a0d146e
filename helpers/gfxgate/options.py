"""What was asked of a run. run.json stores this, so fields may be added but never renamed."""

from typing import Literal

import msgspec

from gfxgate.text import REDACTED, redact


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """The options of `gfxgate run`; docs/running.md explains them. Empty means not given."""

    # The wheel
    torch: str = ""
    family: str = ""
    python: str = ""
    index: str = ""
    torch_version: str = ""
    wheel: tuple[str, ...] = ()
    venv: str = ""
    rocm_devel: bool = False
    pin: tuple[str, ...] = ()

    # The source
    pytorch_dir: str = ""
    source_url: str = ""
    ref: str = ""
    allow_version_mismatch: bool = False

    # Which tests
    suite: str = "core"
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    keyword: str = ""
    variant: str | None = None
    in_order: bool = False
    isolate: bool = False
    exclude_jit_executor: bool = True
    exclude_distributed: bool = True
    exclude_quantization: bool = True
    slow_tests: str = ""
    disabled_tests: str = ""
    shard: int = 1
    num_shards: int = 1
    durations: str = ""

    # Rules
    skips: tuple[str, ...] = ()
    default_skips: bool = True
    known_failures: Literal["run", "skip"] = "run"
    debug: bool = False
    pytorch_version: str = ""

    # What the tests see
    pytest_arg: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    cache: bool = True

    # How they run
    workers: int = 0
    device_query: Literal["unique", "all", "auto"] = "auto"
    gpu_policy: Literal["single", "all", "auto"] = "auto"
    host_check: bool = True
    timeout: float = 900
    startup_timeout: float = 600
    device_timeout: float = 120
    exit_grace: float = 10
    time_limit: float = 0
    retries: int = 1
    max_retried: int = 20
    max_failures: int = 0
    speedups: bool = True

    # This command
    out: str = ""
    resume: bool = False
    dry_run: bool = False
    install_only: bool = False
    no_install: bool = False

    @property
    def narrowed(self) -> bool:
        """Whether the run covers less than its suite."""
        chosen = self.include or self.exclude or self.ids or self.keyword or self.debug
        return bool(chosen) or self.variant is not None

    def redacted(self) -> "Options":
        return msgspec.structs.replace(
            self,
            index=redact(self.index),
            source_url=redact(self.source_url),
            env=tuple("=".join(redact_variable(*pair.split("=", 1))) for pair in self.env),
        )


# The options that leave a run's tests and their meaning alone, so --resume may change them.
CHANGEABLE = frozenset(
    Options.__struct_fields__[Options.__struct_fields__.index("workers") :],
)


def redact_variable(name: str, value: str) -> tuple[str, str]:
    secret = any(word in name.upper() for word in ("TOKEN", "SECRET", "PASSWORD", "KEY", "CRED"))
    return name, REDACTED if secret else redact(value)
