"""gfxgate inspect, on wheels that are built to have the faults of published ones."""

import random
import shutil
import zipfile

import pytest

import builds
from builds import RDNA3, SDK, TORCH_HIP, code_for, per_family, without
from gfxgate import cli, inspection
from gfxgate.errors import BadInput
from lab import Ran
from standins import binaries
from standins.binaries import bundle, compressed, elf, fatbin, pe
from standins.wheels import wheel

FAMILY = ("--family", "gfx110X")


@pytest.fixture
def inspect(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        code = cli.main(["inspect", *map(str, words)])
        return Ran(code, *capsys.readouterr())

    return run


def unpacked(wheels, folder, *, installed):
    for path in wheels.glob("*.whl"):
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder)
    for info in folder.glob("*.dist-info") if installed else ():
        (info / "INSTALLER").write_text("uv")
    return folder


def extension(code):
    return wheel("w", "ext", "1.0", content={"ext/_ops.so": elf(code=code)})


def test_a_sound_build_passes_as_wheels_and_as_an_environment(inspect, tmp_path):
    wheels = builds.write(tmp_path / "w", per_family())
    shown = inspect(wheels, *FAMILY).exits(0, "Inspected, not tested: no gap for gfx110X.")
    rows = [line.split() for line in shown.out.splitlines()]
    assert rows[0] == ["Component", *RDNA3]
    assert ["rocblas", "files", *["yes"] * 4] in rows
    unpacked(wheels, tmp_path / "venv/lib/python3.12/site-packages", installed=True)
    assert inspect("venv", *FAMILY).exits(0).out == shown.out
    assert inspect(*FAMILY, *wheels.iterdir()).exits(0).out == shown.out

    found = inspect(wheels, "--json").exits(0).json
    targets = {one["path"]: one["targets"] for one in found["libraries"]}
    assert targets[TORCH_HIP] == list(RDNA3)
    assert targets["_rocm_sdk_core/lib/libamdhip64.so.7"] == []
    assert ["torch_hip", *RDNA3] in map(str.split, inspect(wheels).exits(0).out.splitlines())
    inspect(wheels, "--family", "gfx1201").exits(1, f"{TORCH_HIP} has no code for gfx1201")


def moved(files, old, new):
    return {name.replace(old, new): content for name, content in files.items()}


FAULTS = {
    "a profiler library is not in the wheel": (
        lambda f: f | {"torch/lib/libtorch_cpu.so": elf(["librocprofiler-sdk.so.1"])},
        "librocprofiler-sdk.so.1 is neither in the build nor on every system, and is needed by "
        "torch/lib/libtorch_cpu.so",
    ),
    "the SDK needs the host's libatomic": (
        lambda f: f | {"_rocm_sdk_core/lib/libamdhip64.so.7": elf(["libatomic.so.1"])},
        "libatomic.so.1 is neither",
    ),
    "the runtime is not in the SDK": (
        lambda f: without(f, "libamdhip64"),
        "libamdhip64.so.7 is neither",
    ),
    "no rocBLAS data for the chip": (
        lambda f: without(
            without(f, "library/Kernels.so-000-gfx1102"), "y/TensileLibrary_lazy_gfx1102"
        ),
        f"{SDK}/rocblas/library has no Tensile kernels for gfx1102",
    ),
    "no rocBLAS data at all": (
        lambda f: without(f, "rocblas/library"),
        f"{SDK}/librocblas.so.1 has no Tensile kernels for gfx1100",
    ),
    "kernels without their index": (
        lambda f: without(f, "gfx1101/TensileLibrary_lazy"),
        "hipblaslt/library/gfx1101 has kernels for gfx1101, but no TensileLibrary_lazy_gfx1101.dat",
    ),
    "an empty index": (
        lambda f: f | {f"{SDK}/rocblas/library/TensileLibrary_lazy_gfx1100.dat": ""},
        "rocblas/library has kernels for gfx1100, but no TensileLibrary_lazy_gfx1100.dat",
    ),
    "data in a subfolder that is not searched": (
        lambda f: moved(f, "library/gfx1100/", "library/navi31/"),
        f"hipblaslt does not search {SDK}/hipblaslt/library/navi31, where its gfx1100 files are",
    ),
    "data that is not beside its library": (
        lambda f: moved(f, "lib/hipblaslt/", "share/hipblaslt/"),
        "libhipblaslt.so.1 does not search _rocm_sdk_libraries/share/hipblaslt/library",
    ),
    "the solver has no code for the chip": (
        lambda f: f | {f"{SDK}/librocsolver.so.1": elf(code=code_for(RDNA3[:3]))},
        "librocsolver.so.1 has no code for gfx1103; it has gfx1100, gfx1101, gfx1102",
    ),
    "RCCL has no code for the chip": (
        lambda f: f | {f"{SDK}/librccl.so.1": elf(code=code_for(["gfx942"]))},
        "librccl.so.1 has no code for gfx1100",
    ),
    "one source file was not compiled for the chip": (
        lambda f: f | {TORCH_HIP: elf(code=fatbin(bundle(RDNA3), bundle(RDNA3[1:])))},
        f"{TORCH_HIP} has no code for gfx1100 in 1 of its 2 bundles",
    ),
    "built without fused attention": (
        lambda f: without(f, "aotriton"),
        f"{TORCH_HIP} has no AOTriton attention images for gfx1100",
    ),
    "attention images for other chips": (
        lambda f: moved(f, "amd-gfx11xx", "amd-gfx115x"),
        f"aotriton.images has no AOTriton attention images for {', '.join(RDNA3)}; it has gfx115x",
    ),
    "a library that is an empty file": (
        lambda f: f | {f"{SDK}/librocsolver.so.1": ""},
        f"{SDK}/librocsolver.so.1 (0 bytes) is not a library, and is needed by {TORCH_HIP}",
    ),
    "a link that was packed as its text": (
        lambda f: f | {TORCH_HIP: "libtorch_hip.so.2"},
        f"{TORCH_HIP} (17 bytes) is not a library",
    ),
    "an extension module that is an empty file": (
        lambda f: f | {"torch/_C.cpython-312-x86_64-linux-gnu.so": ""},
        "torch/_C.cpython-312-x86_64-linux-gnu.so (0 bytes) is not a library",
    ),
    "a library that was compiled for the host alone": (
        lambda f: f | {TORCH_HIP: elf(code=bundle([]))},
        "its bundles hold no device code",
    ),
    "a mapping in place of the index": (
        lambda f: moved(f, "lazy_gfx1103.dat", "lazy_gfx1103_Mapping.dat"),
        "has kernels for gfx1103, but no TensileLibrary_lazy_gfx1103.dat",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(inspect, tmp_path, fault):
    spoil, message = FAULTS[fault]
    wheels = builds.write(tmp_path / "w", spoil(per_family()))
    inspect(wheels, *FAMILY).exits(1, message, "Failed for gfx110X")


def test_windows_wheels_are_read_on_any_system(inspect, tmp_path):
    files = builds.for_windows()
    inspect(builds.write(tmp_path / "sound", files), *FAMILY).exits(0, "no gap for gfx110X.")
    files["_rocm_sdk_libraries/bin/rocblas.dll"] = pe(["libomp140.x86_64.dll"], code_for(RDNA3[1:]))
    inspect(builds.write(tmp_path / "spoiled", files), *FAMILY).exits(
        1, "rocblas.dll has no code for gfx1100", "libomp140.x86_64.dll is neither"
    )


def test_the_catalog_says_what_may_be_absent(inspect, tmp_path):
    files = without(per_family(["gfx906:xnack-"], groups=()), "library/")
    files |= builds.tensile(f"{SDK}/rocblas", ["gfx906"])
    files["torch/lib/libc10.so"] = elf(["libatomic.so.1"])
    wheels = builds.write(tmp_path / "w", files)
    inspect(wheels, "--family", "gfx906").exits(1, "Failed for gfx906: 1 gap, in torch.")
    inspect(wheels).exits(1, "libatomic.so.1", "see allowed-libraries")
    (tmp_path / "gfxgate.toml").write_text('[inspection]\nallowed-libraries = ["libatomic.so.*"]')
    inspect(wheels, "--family", "gfx906").exits(0, "hipblaslt files  not built")


@pytest.mark.parametrize(
    ("targets", "chip", "code"),
    [
        (["gfx90a:xnack+", "gfx90a:xnack-"], "gfx90a", 0),
        (["gfx90a:xnack+"], "gfx90a", 1),
        (["gfx942:sramecc-"], "gfx942", 1),
        (["gfx11-generic"], "gfx1151", 0),
        (["gfx11-generic"], "gfx1201", 1),
        (["gfx9-generic"], "gfx90a", 1),
        (["gfx9-4-generic:xnack-"], "gfx950", 0),
        (["gfx1250-strict"], "gfx1250", 1),
        (["amdgcnspirv"], "gfx1030", 0),
        (["gfx13-generic"], "gfx1201", 4),
    ],
)
def test_which_code_runs_on_a_chip(inspect, targets, chip, code):
    found = inspect(extension(code_for(targets)), "--family", chip, "--json").exits(code).json
    assert found["libraries"][0]["targets"] == targets


def test_what_torch_works_without_is_no_gap(inspect, tmp_path):
    site = unpacked(builds.write_split(tmp_path / "w"), tmp_path / "site", installed=True)
    shutil.copytree(site / SDK, site / "_rocm_sdk_devel/lib")
    (site / SDK / "libMIOpen.so.1").write_bytes(elf(["libgomp.so.1"], code_for(["gfx942"])))
    (site / SDK / "rocblas/library/extop_gfx1100.co").write_text("x")
    variants = {
        "b/libb_rocm.so": elf(code=code_for(RDNA3)),
        "b/libb_cuda.so": elf(["libcudart.so"]),
    }
    unpacked(wheel("other", "b", "1.0", content=variants).parent, site, installed=True)
    inspect(site, *FAMILY).exits(0, "no gap for gfx110X.")


def test_torch_has_further_kernels_for_instinct_chips_alone(inspect, tmp_path):
    files = per_family() | {TORCH_HIP: elf(code=fatbin(bundle(RDNA3), bundle(["gfx942"])))}
    wheels = builds.write(tmp_path / "w", files)
    inspect(wheels, *FAMILY).exits(0)
    inspect(wheels, "--family", "gfx942").exits(1, "no code for gfx942 in 1 of its 2 bundles")


@pytest.mark.parametrize(("library", "suffix"), [(elf, "so"), (pe, "dll")])
def test_a_split_build_is_read_through_its_archives(inspect, tmp_path, library, suffix):
    wheels = builds.write_split(tmp_path / "w", library=library, suffix=suffix)
    found = inspect(wheels, *FAMILY, "--json").exits(0).json
    assert [one["targets"] for one in found["libraries"]] == [list(RDNA3)] * 2
    assert {one["status"] for one in found["findings"]} == {"present"}
    inspect(wheels, "--family", "gfx1201").exits(1, "torch has no extra device-gfx1201")

    other = {"torch/.kpack/torch_gfx1101.kpack": binaries.kpack({"lib/other.so": ["gfx1101"]})}
    wheel(wheels, "amd-torch-device-gfx1101", builds.VERSION, content=other)
    inspect(wheels, *FAMILY).exits(1, f"torch_hip.{suffix} has no code for gfx1101", "1 gap")


@pytest.mark.parametrize("host", ["amd-torch", "rocm-sdk"])
def test_a_device_wheel_that_was_given_must_hold_its_archive(inspect, tmp_path, host):
    wheels = builds.write_split(tmp_path / "w", ["gfx1100"])
    version = builds.VERSION if host == "amd-torch" else builds.ROCM
    wheel(wheels, f"{host}-device-gfx1100", version)
    inspect(wheels, "--family", "gfx1100").exits(1, "no kpack archive has any of its code")


def test_a_sound_part_of_a_build_does_not_fail_for_the_other_parts(inspect, tmp_path):
    wheels = builds.write(tmp_path / "w", per_family())
    site = unpacked(wheels, tmp_path / "site", installed=False)
    for part in (
        next(wheels.glob("rocm_sdk_core*")),
        wheel("i", "amd-torch-device-gfx11", "1.0", content=builds.images("gfx11xx")),
        site / TORCH_HIP,
        site / SDK / "librocblas.so.1",
    ):
        inspect(part, *FAMILY).exits(0, "not checked", "in what could be checked")
    inspect(site / TORCH_HIP, "--family", "gfx1201").exits(1, "has no code for gfx1201")


def test_a_folder_is_an_environment_first_and_may_keep_wheels_in_subfolders(inspect, tmp_path):
    wheels = builds.write(tmp_path / "index/simple", without(per_family(), "aotriton"))
    inspect("index", *FAMILY).exits(1, "no AOTriton attention images")
    unpacked(wheels, tmp_path / "venv/Lib/site-packages", installed=True)
    shutil.copy(extension(code_for(RDNA3)), "venv")
    inspect("venv", *FAMILY).exits(1, "no AOTriton attention images")


def test_device_extras_must_name_wheels_that_exist(inspect, tmp_path):
    wheels = builds.write_split(tmp_path / "w")
    next(wheels.glob("rocm_sdk_device_gfx1102*")).unlink()
    inspect(wheels, *FAMILY).exits(
        1, f"torch[device-gfx1102] needs rocm-sdk-device-gfx1102=={builds.ROCM}, which is not among"
    )
    inspect(wheels, "--family", "gfx1100").exits(0, "no gap for gfx1100.")
    next(wheels.glob("amd_torch_device_gfx110x*")).unlink()
    wheel(wheels, "amd-torch-device-gfx110x", "2.9.1", content=builds.images("gfx110x"))
    inspect(wheels).exits(1, f"amd-torch-device-gfx110x=={builds.VERSION}, but 2.9.1 was given")


def test_what_lies_in_a_dependency_that_was_not_given_is_not_checked(inspect, tmp_path):
    torch = next(builds.write(tmp_path / "w", per_family()).glob("torch*"))
    inspect(torch, *FAMILY).exits(0, "Not checked: torch needs libamdhip64.so.7", "given: rocm")

    split = builds.write_split(tmp_path / "split")
    device = inspect(next(split.glob("amd_torch_device_gfx1100*")), "--json").exits(0).json
    assert device["libraries"][0]["targets"] == ["gfx1100"]
    for path in split.glob("*device*"):
        path.unlink()
    inspect(split, *FAMILY).exits(0, "in device wheels that were not given", "could be checked")
    # Its user has no device wheel either.
    site = unpacked(split, tmp_path / "site", installed=True)
    inspect(site, *FAMILY).exits(1, "which is not installed", "no kpack archive has any of its")

    # An extension may get its own code from its libraries, and the SDK's through an extra.
    requires = ["rocm[device-gfx942]; extra == 'device-gfx942'"]
    content = {"p/_ops.so": elf(["libamdhip64.so.7", "libc10.so"], code_for(["gfx942", "gfx900"]))}
    plugin = wheel("p", "plugin", "1.0", requires, ["device-gfx942"], content)
    for family in ("gfx942", "gfx900"):
        inspect(plugin, "--family", family).exits(0, "not given: rocm, torch")
    content = {"p/_ops.so": elf(code=code_for(RDNA3))}
    requires = ["rocm[device-gfx1100]; extra == 'device-gfx1100'"]
    plugin = wheel("q", "plugin", "1.0", requires, ["device-gfx1100"], content)
    assert "not checked  -  " in inspect(plugin, *FAMILY).exits(0).out


def test_a_dependency_that_is_not_installed_is_a_gap(inspect, tmp_path):
    wheels = builds.write(tmp_path / "w", per_family())
    next(wheels.glob("rocm_sdk_libraries*")).unlink()
    inspect(wheels, *FAMILY).exits(0, "Not checked: torch needs libhipblaslt.so.1")
    inspect(unpacked(wheels, tmp_path / "site", installed=True)).exits(1, "librccl.so.1 is neither")
    next(wheels.glob("rocm_sdk_core*")).unlink()
    inspect(unpacked(wheels, tmp_path / "no-sdk", installed=True)).exits(1, "libamdhip64.so.7 is n")


def test_other_packages_raise_no_alarm_and_a_cpu_build_has_no_code(inspect, tmp_path):
    content = {"torch/lib/libtorch_cpu.so": elf(["libcuda.so.1"]), "torch/lib/libm.so": "INPUT()"}
    wheel("w", "torch", "2.10.0", content=content)
    wheel("w", "numba", "1.0", content={"numba/tbbpool.so": elf(["libtbb.so.12"])})
    stripped = elf()[:40] + bytes(8) + elf()[48:]  # It has no section table.
    wheel("w", "tiny", "1.0", content={"tiny/_tiny.so": stripped})
    inspect("w").exits(0, "No AMD device code was found.")
    inspect("w", "--family", "cpu").exits(0)
    inspect("w", *FAMILY).exits(1, "no library has code for gfx1100")


@pytest.mark.parametrize(
    "change",
    [
        {TORCH_HIP: elf(code=b"\x10\xff\x10\xad" + bytes(60))},
        {TORCH_HIP: elf(code=compressed(bundle(RDNA3), version=4))},
        {TORCH_HIP: elf(code=bundle(RDNA3).replace(b"-gfx", b"-xyz"))},
        {TORCH_HIP: elf(split=binaries.reference("torch_hip", "../.kpack/torch.kpm"))},
        {TORCH_HIP: elf()},
        {
            TORCH_HIP: elf(split=binaries.reference("hip", "torch_@GFXARCH@.kpack")),
            "torch/lib/torch_gfx1100.kpack": binaries.kpack({"hip": RDNA3}, version=2),
        },
        {"torch/lib/aotriton.images/amd-gfx11xx/flash/attn_fwd/k.aks2": ""}
        | {"torch/lib/aotriton.images/amd-gfx11xx/flash.aks3": "x"},
    ],
    ids=["section", "version", "entry", "manifest", "no section", "archive", "images"],
)
def test_an_unknown_layout_is_neither_good_nor_bad(inspect, tmp_path, change):
    wheels = builds.write(tmp_path / "w", per_family() | change)
    shown = inspect(wheels, *FAMILY).exits(4, "unknown layout", "Unknown for gfx110X")
    assert "MISSING" not in shown.out


def test_an_unknown_layout_counts_beside_a_sound_library(inspect):
    content = {"ext/liba.so": elf(code=code_for(RDNA3)), "ext/libb.so": elf(code=b"NEW!" * 9)}
    inspect(wheel("w", "ext", "1.0", content=content), *FAMILY).exits(4, "ext/libb.so has an unk")


def test_wheels_for_two_pythons_are_not_taken_for_two_builds(inspect):
    wheels = (
        wheel("w", "ext", "1.0", content={"ext/_ops.so": elf(code=code_for(own))}, tag=tag)
        for own, tag in ((["gfx942"], "cp311-cp311-any"), (RDNA3, "cp312-cp312-any"))
    )
    inspect(*wheels, *FAMILY).exits(2, "for one Python and system")


def test_two_builds_are_compared(inspect, tmp_path):
    old = builds.write(tmp_path / "old", per_family([*RDNA3, "gfx1151"]))
    files = without(per_family(), "aotriton") | {TORCH_HIP: elf(code=code_for(["gfx11-generic"]))}
    new = builds.write(tmp_path / "new", files, version="2.10.1+rocm7.14.0")
    shown = inspect(new, "--baseline", old).exits(
        0, "Lost: rocblas had gfx1151", "Lost: aotriton files had gfx11xx"
    )
    assert "Lost: torch_hip" not in shown.out
    assert inspect(old, new).exits(0, f"only {new} is judged").out == shown.out
    inspect(old, "--baseline", old).exits(0, "Nothing was lost")
    inspect(old, new, shutil.copytree(new, "newer")).exits(2, "given twice", "--baseline")

    unread = builds.write(tmp_path / "unread", per_family([*RDNA3, "gfx1151"]) | {TORCH_HIP: elf()})
    assert "Lost" not in inspect(unread, "--baseline", old).exits(4).out
    hosts = [
        next(builds.write_split(tmp_path / str(len(own)), own).glob("torch*"))
        for own in (RDNA3, RDNA3[:3])
    ]
    inspect(*hosts).exits(0, "Lost: torch extra had gfx1103")


def test_bad_input_names_its_cause(inspect, tmp_path):
    whole = extension(code_for(RDNA3))
    (tmp_path / "cut.whl").write_bytes(whole.read_bytes()[:-200])
    inspect("cut.whl").exits(2, "cut.whl is not a whole wheel", "Download it again")
    (tmp_path / "flipped.whl").write_bytes(whole.read_bytes().replace(b"ELF code", b"ELF cope"))
    inspect("flipped.whl").exits(2, "ext/_ops.so in flipped.whl is damaged")
    cut = wheel("w", "cut", "1.0", content={"cut/libcut.so": elf(code=code_for(RDNA3))[:5000]})
    inspect(cut).exits(2, "cut/libcut.so in", "the section table lies past the end of the file")
    packed = compressed(bundle(RDNA3))
    huge = packed[:16] + (1 << 60).to_bytes(8, "little") + packed[24:]
    inspect(wheel("w", "huge", "1.0", content={"h/libh.so": elf(code=huge)})).exits(2, "of 8 GB")
    (tmp_path / "empty").mkdir()
    inspect("empty").exits(2, "holds no wheel, package or library")
    inspect(whole, "--baseline", "empty").exits(2, "empty holds no wheel")
    inspect("absent").exits(2, "no such wheel or folder")
    inspect("absent.whl").exits(2, "cannot be read")
    inspect().exits(2, "say what to inspect")
    inspect(whole, "--torch", "2.10").exits(2, "--torch chooses a build to install")


def test_a_damaged_wheel_is_bad_input_and_never_a_fault_of_ours(tmp_path):
    path = wheel(tmp_path, "ext", "1.0", content={"ext/_ops.so": elf(code=bundle(RDNA3))})
    sound, chance, refused = path.read_bytes(), random.Random(5), 0
    index = sound.index(b"PK\1\2")
    for _ in range(400):
        data = bytearray(sound)
        at = chance.choice([chance.randrange(len(data)), chance.randrange(index, len(data))])
        data[at] = chance.choice([0, 0x7F, 0xFF])
        path.write_bytes(data)
        try:
            inspection.read([path])
        except BadInput:
            refused += 1
    assert refused > 100


def test_a_failure_is_explained_by_the_files(tmp_path):
    wheels = builds.write(tmp_path / "w", per_family())
    site = unpacked(wheels, tmp_path / "site", installed=True)
    assert inspection.explain(site, "gfx1100:xnack-") == inspection.explain(site) == ""
    assert inspection.explain(site, "gfx1201").count("\n") == 4
    (site / SDK / "librocsolver.so.1").unlink()
    assert inspection.explain(site).startswith("librocsolver.so.1 is neither")
    assert inspection.explain(tmp_path / "absent", "gfx1100") == ""
    assert inspection.explain(site / SDK, "gfx1201") == ""  # This is not where torch is.
