"""Parsers for the values of flags. Each says what was wrong, in the way that argparse shows."""

import argparse
import math
import os
import re
from collections.abc import Callable

from packaging.requirements import InvalidRequirement, Requirement

from gfxgate import versions

FROM_CHECKOUT = "checkout"


def whole(least: int, most: int = 1_000_000) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", text.strip()) or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a whole number from {least} to {most:,}"
            )
        return int(text)

    return parse


def seconds(text: str) -> float:
    found = re.fullmatch(r"([0-9]*\.?[0-9]+)([smh]?)", text.strip())
    value = float(found[1]) * {"m": 60, "h": 3600}.get(found[2], 1) if found else 0
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a time above zero, such as 90, 30m or 5.5h"
        )
    return value


def path(text: str) -> str:
    return os.path.abspath(os.path.expanduser(text)) if text else ""


def python(text: str) -> str:
    if not re.fullmatch(r"3\.[1-9][0-9]", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a Python from 3.10 on, written as 3.12")
    return text.strip()


def version(text: str) -> str:
    if not versions.is_version(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a version; `gfxgate wheels` lists some")
    return text.strip()


def variable(text: str) -> str:
    if text in os.environ:
        return f"{text}={os.environ[text]}"
    if not re.fullmatch(r"(?s)[A-Za-z_]\w*=[^\0]*", text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not NAME=VALUE, nor the name of a variable that is set"
        )
    return text


def pin(text: str) -> str:
    try:
        return str(Requirement(text))
    except InvalidRequirement:
        raise argparse.ArgumentTypeError(f"{text!r} is not a pin such as numpy==2.1.2") from None


def path_or_checkout(text: str) -> str:
    return text if text == FROM_CHECKOUT else path(text)


def series_or_all(text: str) -> str:
    return text if text in ("", "all") else versions.series(version(text))
