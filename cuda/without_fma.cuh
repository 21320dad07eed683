/* For a file whose results turn on exact comparisons, so that it must round as the CPU does. */
#if defined(__NVCC__) && !defined(CD_WITHOUT_FMA)
#error "compile this file with -fmad=false: list it under WITHOUT_FMA in cuda.mk"
#endif
