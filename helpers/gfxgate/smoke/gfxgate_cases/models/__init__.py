"""What users run, with random weights. Each aten call that a model makes is checked.

A model keeps its real size in the dimension that picks a kernel, and is thin in the others.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from torch import nn

from gfxgate_cases.case import Case
from gfxgate_cases.models import audio, diffusion, language, vision
from gfxgate_cases.models.setting import Setting

Program = Callable[[Setting], None]

_TYPES = "float32", "float16", "bfloat16"
_AUTOCAST = "autocast-float16", "autocast-bfloat16"
_ALL = *_TYPES, *_AUTOCAST
_LAYOUTS = *_TYPES, *(f"{one}-channels-last" for one in _TYPES)
_ALL_LAYOUTS = *_LAYOUTS, "autocast-float16-channels-last", "autocast-bfloat16"

_LANGUAGE = {
    "wide": language.WIDE,
    "hidden": language.HIDDEN,
    "vocabulary": language.VOCABULARY,
    "heads": language.HEADS,
    "context": language.CONTEXT,
}
PROGRAMS: dict[str, tuple[Program, Sequence[str]]] = {
    **{
        f"language-{name}-{task.__name__}": (partial(task, sizes), _TYPES)
        for name, sizes in _LANGUAGE.items()
        for task in (language.generate, language.train)
    },
    "language-experts-generate": (partial(language.generate, language.EXPERTS), _ALL),
    "language-experts-train": (partial(language.train, language.EXPERTS), _ALL),
    "unet-denoise": (diffusion.denoise, _LAYOUTS),
    "unet-train": (diffusion.train, ["float32", "bfloat16-channels-last", *_AUTOCAST]),
    "image-decoder": (diffusion.decode, _LAYOUTS),
    "resnet-classify": (partial(vision.classify, vision.resnet), _ALL_LAYOUTS),
    "resnet-train": (partial(vision.train, vision.resnet), _ALL_LAYOUTS),
    "vit-classify": (partial(vision.classify, vision.Transformer), _ALL),
    "vit-train": (partial(vision.train, vision.Transformer), _ALL),
    "whisper-listen": (audio.listen, _TYPES),
    "vocoder-train": (audio.train_vocoder, _ALL),
    "lstm-train": (partial(audio.train_recognizer, nn.LSTM, 256, 8, 0), _TYPES),
    "gru-train": (partial(audio.train_recognizer, nn.GRU, 2, 128, 0), _TYPES),
    "lstm-dropout-train": (partial(audio.train_recognizer, nn.LSTM, 4, 16, 0.2), _TYPES[:2]),
    "gru-dropout-train": (partial(audio.train_recognizer, nn.GRU, 4, 16, 0.2), _TYPES[:1]),
}
"""Each program, and the names of the settings that it runs in."""


def run(program: str, setting: str, device: str) -> None:
    PROGRAMS[program][0](Setting.named(setting, device))


def cases() -> Iterator[Case]:
    for program, (_, settings) in PROGRAMS.items():
        for setting in settings:
            yield Case("model", f"{program}-{setting}", partial(run, program, setting))
