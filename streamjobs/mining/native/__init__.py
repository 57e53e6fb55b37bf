"""What kernels are built from: compiling, processor instructions, bitsets and MessagePack."""
