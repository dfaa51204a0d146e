"""ELF and PE libraries: what each needs, and the sections that hold its device code."""

import mmap
from dataclasses import dataclass

import pefile
from elftools.common.exceptions import ELFError
from elftools.common.utils import struct_parse
from elftools.elf.elffile import ELFFile

from gfxgate.inspection.region import Damaged, Region, UnknownLayout

ELF, PE = b"\x7fELF", b"MZ"
MOST_SECTIONS = MOST_DYNAMIC_ENTRIES = 4096
_MOST_NAME_BYTES = 1024


@dataclass(frozen=True)
class Binary:
    needed: tuple[str, ...]
    soname: str
    bundles: Region | None
    kpack_reference: Region | None
    registers_code: bool
    """It hands device code to the HIP runtime when it is loaded, wherever that code is kept."""


def read(file: Region) -> Binary:
    try:
        return _elf(file) if file.head(len(ELF)) == ELF else _pe(file)
    except (ELFError, pefile.PEFormatError) as error:
        raise Damaged(f"its headers cannot be read ({error})") from None


def _elf(file: Region) -> Binary:
    """Only headers are parsed. pyelftools' Section objects would read tables of any size."""
    elf = ELFFile(file.stream)
    if not elf["e_shoff"]:
        raise UnknownLayout("it has no section table")
    if not 0 < elf["e_shnum"] <= MOST_SECTIONS:
        raise Damaged(f"its number of sections is not within the limit of {MOST_SECTIONS:,}")
    step = elf.structs.Elf_Shdr.sizeof()
    table = file.part(elf["e_shoff"], elf["e_shnum"] * step, "the section table")
    headers = [
        struct_parse(elf.structs.Elf_Shdr, file.stream, table.start + at)
        for at in range(0, table.size, step)
    ]

    def content(index: int, name: str) -> Region:
        if index >= len(headers):
            raise Damaged(f"{name} is in a section that does not exist")
        header = headers[index]
        if header["sh_type"] == "SHT_NOBITS":
            return file.part(0, 0, name)
        return file.part(header["sh_offset"], header["sh_size"], name)

    section_names = content(elf["e_shstrndx"], "the table of section names")
    names = [_string(section_names, header["sh_name"]) for header in headers]
    sections = {name: content(index, f"section {name}") for index, name in enumerate(names)}

    needed, soname = [], ""
    if ".dynamic" in sections:
        dynamic, step = sections[".dynamic"], elf.structs.Elf_Dyn.sizeof()
        strings = content(headers[names.index(".dynamic")]["sh_link"], "the dynamic strings")
        if dynamic.size > MOST_DYNAMIC_ENTRIES * step:
            raise Damaged(f"{dynamic.name} is over the limit of {MOST_DYNAMIC_ENTRIES:,} entries")
        for at in range(0, dynamic.size - step + 1, step):
            entry = struct_parse(elf.structs.Elf_Dyn, file.stream, dynamic.start + at)
            if entry["d_tag"] == "DT_NULL":
                break
            if entry["d_tag"] == "DT_NEEDED":
                needed.append(_string(strings, entry["d_val"]))
            elif entry["d_tag"] == "DT_SONAME":
                soname = _string(strings, entry["d_val"])
    return Binary(
        tuple(needed),
        soname,
        sections.get(".hip_fatbin"),
        sections.get(".rocm_kpack_ref"),
        ".hipFatBinSegment" in sections,
    )


def _string(table: Region, offset: int) -> str:
    text = table.after(offset, "a name").head(_MOST_NAME_BYTES)
    return text.partition(b"\0")[0].decode("utf-8", "replace")


def _pe(file: Region) -> Binary:
    """A DLL's section names are cut to eight characters."""
    with mmap.mmap(file.stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        image = pefile.PE(data=mapped, fast_load=True)
        if len(image.sections) < image.FILE_HEADER.NumberOfSections:
            raise Damaged("its section table is cut short, or points past the end of the file")
        sections = {}
        for section in image.sections:
            name = section.Name.rstrip(b"\0").decode("ascii", "replace")
            stored = file.part(section.PointerToRawData, section.SizeOfRawData, f"section {name}")
            used = min(stored.size, section.Misc_VirtualSize or stored.size)
            sections[name] = stored.part(0, used, stored.name)
        imports = pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]
        image.parse_data_directories([imports], import_dllnames_only=True)
        entries = getattr(image, "DIRECTORY_ENTRY_IMPORT", ())
        needed = tuple(entry.dll.decode("ascii", "replace") for entry in entries)
    return Binary(
        needed, "", sections.get(".hip_fat"), sections.get(".kpackrf"), ".hipFatB" in sections
    )
