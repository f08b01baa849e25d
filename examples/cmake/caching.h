#include <stdlib.h>

/* Call this before the first OpenCL call. Variables that the user has set win. */
static inline void enable_caching(void) {
    setenv("OPENCL_LAYERS", HOME_DIR "/libclstash_layer.so", 0);
    setenv("CLSTASH_READ_DIRS", HOME_DIR "/binaries", 0);
}
