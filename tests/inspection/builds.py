"""Sound builds in each of AMD's layouts, as dicts of files that a test can spoil."""

from standins import binaries
from standins.binaries import bundle, compressed, elf, fatbin, pe
from standins.wheels import wheel

VERSION, ROCM = "2.10.0+rocm7.14.0a20260617", "7.14.0a20260617"
RDNA3 = ("gfx1100", "gfx1101", "gfx1102", "gfx1103")
TORCH_HIP = "torch/lib/libtorch_hip.so"
SDK = "_rocm_sdk_libraries/lib"
SYSTEM = ["libc.so.6", "libstdc++.so.6"]
SDK_NAMES = ("rocblas", "hipblaslt", "rocsolver", "rccl")


def code_for(targets):
    return fatbin(bundle(targets), compressed(bundle(targets)))


def tensile(folder, targets, nested=False):
    return {
        f"{folder}/library/{f'{target}/' if nested else ''}{name}": "x"
        for target in targets
        for name in (f"TensileLibrary_lazy_{target}.dat", f"Kernels.so-000-{target}.hsaco")
    }


def images(*groups):
    return {f"torch/lib/aotriton.images/amd-{g}/flash/attn_fwd/k.aks2": "x" for g in groups}


def without(files, part):
    assert any(part in name for name in files)
    return {name: content for name, content in files.items() if part not in name}


def per_family(targets=RDNA3, groups=("gfx11xx",)):
    """The files of torch and the SDK together."""
    hip, code = ["libamdhip64.so.7", *SYSTEM], code_for(targets)
    return {
        "torch/_C.cpython-312-x86_64-linux-gnu.so": elf(["libtorch_hip.so"]),
        TORCH_HIP: elf([*hip, *(f"lib{name}.so.1" for name in SDK_NAMES)], code),
        **images(*groups),
        "_rocm_sdk_core/lib/libamdhip64.so.7": elf(SYSTEM),
        # Nothing that torch loads needs these two, so their gaps do not count.
        "_rocm_sdk_core/lib/librocdecode.so.1": elf([*hip, "libva.so.2"], code_for(["gfx942"])),
        f"{SDK}/libMIOpenCKGroupedConv_gfx942.so": elf(hip, code_for(["gfx942"])),
        **{f"{SDK}/lib{name}.so.1": elf(hip, code) for name in SDK_NAMES},
        **tensile(f"{SDK}/rocblas", targets),
        **tensile(f"{SDK}/hipblaslt", targets, nested=True),
    }


def for_windows(targets=RDNA3):
    hip, code = ["amdhip64_7.dll", "KERNEL32.dll", "VCRUNTIME140.dll"], code_for(targets)
    return {
        "torch/lib/torch_hip.dll": pe([*hip, "ROCBLAS.dll"], code),
        **images("gfx110x"),
        "_rocm_sdk_core/bin/amdhip64_7.dll": pe(["api-ms-win-crt-heap-l1-1-0.dll"]),
        "_rocm_sdk_libraries/bin/rocblas.dll": pe(hip, code),
        **tensile("_rocm_sdk_libraries/bin/rocblas", targets),
    }


def write(folder, files, requires=(), extras=(), version=VERSION):
    """Divide the files among the wheels of torch and the SDK."""

    def part(prefix):
        return {name: content for name, content in files.items() if name.startswith(prefix)}

    requires = [f"rocm[libraries]=={ROCM}", "filelock", *requires]
    wheel(folder, "torch", version, requires, extras, part("torch/"))
    wheel(folder, "rocm-sdk-core", ROCM, content=part("_rocm_sdk_core"))
    wheel(folder, "rocm-sdk-libraries", ROCM, content=part("_rocm_sdk_libraries"))
    return folder


def write_split(folder, targets=RDNA3, library=elf, suffix="so"):
    """A multi-arch build: host wheels, and device wheels with kpack archives."""
    prefix = "lib" if suffix == "so" else ""
    torch, rocblas = f"lib/{prefix}torch_hip.{suffix}", f"lib/{prefix}rocblas.{suffix}"
    files = {
        f"torch/{torch}": library(
            split=binaries.reference(torch, "../.kpack/torch_@GFXARCH@.kpack")
        ),
        f"_rocm_sdk_libraries/{rocblas}": library(
            split=binaries.reference(rocblas, "../.kpack/blas_lib_@GFXARCH@.kpack")
        ),
    }
    requires = [
        f"amd-torch-device-{name}=={VERSION}; extra == 'device-{target}'"
        for target in targets
        for name in (target, "gfx110x")
    ]
    write(folder, files, requires, [f"device-{target}" for target in targets])
    wheel(folder, "amd-torch-device-gfx110x", VERSION, content=images("gfx110x"))
    for target in targets:
        own = {f"torch/.kpack/torch_{target}.kpack": binaries.kpack({torch: [target]})}
        sdk = f"rocm-sdk-device-{target}"
        wheel(folder, f"amd-torch-device-{target}", VERSION, [f"{sdk}=={ROCM}"], content=own)
        own = {
            f"_rocm_sdk_libraries/.kpack/blas_lib_{target}.kpack": binaries.kpack(
                {rocblas: [target]}
            )
        }
        wheel(folder, sdk, ROCM, content=own | tensile(f"{SDK}/rocblas", [target], nested=True))
    return folder
