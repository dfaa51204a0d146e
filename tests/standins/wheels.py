"""Tiny wheels. It is also the build backend of the stand-in `rocm` sdist."""

import io
import os
import tarfile
import zipfile
from pathlib import Path

TORCH = Path(__file__).with_name("torch")
ROCM_SDK = """\
import pathlib, sys
root = pathlib.Path(sys.prefix, "sdk")
root.mkdir(exist_ok=True) if sys.argv[1] == "init" else print(root / sys.argv[2][2:])
"""


def wheel(folder, name, version, requires=(), extras=(), content=None, tag="py3-none-any"):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Provides-Extra: {extra}" for extra in extras]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    files = dict(content or {})
    files[f"{stem}.dist-info/METADATA"] = "\n".join(metadata) + "\n"
    files[f"{stem}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join(f"{path},,\n" for path in [*files, record])
    path = Path(folder, f"{stem}-{tag}.whl")
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return path


def torch_wheel(folder, version, commit="Unknown", extra_code="", **settings):
    content = {
        f"torch/{path.relative_to(TORCH).as_posix()}": path.read_text()
        for path in TORCH.rglob("*.py")
    }
    content["torch/__init__.py"] += extra_code
    hip = "7.0" if "rocm" in version else None
    content["torch/version.py"] = (
        f"__version__ = {version!r}\ngit_version = {commit!r}\nhip = {hip!r}\ncuda = None\n"
    )
    return wheel(folder, "torch", version, content=content, **settings)


def torchvision_wheel(folder, version, targets):
    """A multi-arch build whose native library is missing, with its device wheels."""
    code = """\
class ops:
    def nms(*arguments):
        raise RuntimeError("operator torchvision::nms does not exist")
"""
    requires = [f"amd-torchvision-device-{t}=={version}; extra == 'device-{t}'" for t in targets]
    for target in targets:
        wheel(folder, f"amd-torchvision-device-{target}", version)
    extras = [f"device-{target}" for target in targets]
    return wheel(
        folder, "torchvision", version, ["torch", *requires], extras, {"torchvision.py": code}
    )


def rocm_sdist(folder, version):
    """Like the real one, its dependencies depend on the environment that builds it."""
    members = {
        "pyproject.toml": '[build-system]\nrequires = ["setuptools>=70.2.0"]\n'
        'build-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": Path(__file__).read_text(),
        "VERSION": version,
    }
    with tarfile.open(Path(folder, f"rocm-{version}.tar.gz"), "w:gz") as archive:
        for name, text in members.items():
            info = tarfile.TarInfo(f"rocm-{version}/{name}")
            info.size = len(text.encode())
            archive.addfile(info, io.BytesIO(text.encode()))


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    version = Path("VERSION").read_text()
    family = os.environ.get("ROCM_SDK_TARGET_FAMILY")
    libraries = f"rocm-sdk-libraries-{family}" if family else "rocm-sdk-libraries"
    requires = [
        f"rocm-sdk-core=={version}",
        f"{libraries}=={version}; extra == 'libraries'",
        f"rocm-sdk-devel=={version}; extra == 'devel'",
    ]
    content = {"rocm_sdk/__init__.py": "", "rocm_sdk/__main__.py": ROCM_SDK}
    return wheel(wheel_directory, "rocm", version, requires, ["libraries", "devel"], content).name
