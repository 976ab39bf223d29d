"""Printing machine code."""

from __future__ import annotations

from ._system import ARCH_X86, MACHINE, system


def cpu_objdump(lib: bytes, objdump_tool: str = "objdump") -> None:
    """Print the disassembly of an object file, given as its bytes, by the program named."""
    import tempfile
    from pathlib import Path

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lib.o")
        path.write_bytes(lib)
        print(system([objdump_tool, "-d", path]))


def capstone_flatdump(lib: bytes) -> None:
    """Print the disassembly of raw machine code for this processor (x86-64 or ARM64).

    Bytes that are no instruction are shown as data. Needs the `capstone` extra.
    """
    try:
        import capstone
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "capstone_flatdump needs capstone: pip install capstone", name=error.name
        ) from error

    if ARCH_X86:
        decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    elif MACHINE in ("aarch64", "arm64"):
        decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    else:
        raise NotImplementedError(f"expected x86-64 or ARM64, got {MACHINE}; try cpu_objdump")
    decoder.skipdata = True
    for address, _, mnemonic, operands in decoder.disasm_lite(bytes(lib), 0):
        print(f"{address:#08x}: {mnemonic}\t{operands}")
