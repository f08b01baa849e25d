/* Preloaded, it kills the process as that is about to make its change number $KILL_AT to a file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

/* Their headers would declare the functions below with other types. */
int raise(int);
enum { SIGKILL = 9 };

static int changes;

/* Each of these takes at most four integers or pointers. */
#define COUNTED(name)                                                             \
    long name(long a, long b, long c, long d) {                                   \
        const char *at = getenv("KILL_AT");                                       \
        if (at && __sync_add_and_fetch(&changes, 1) == atoi(at)) raise(SIGKILL);  \
        return ((long (*)(long, long, long, long))dlsym(RTLD_NEXT, #name))(a, b, c, d); \
    }

COUNTED(chmod)
COUNTED(ftruncate64)
COUNTED(mkdir)
COUNTED(pwrite64)
COUNTED(rename)
COUNTED(unlink)
COUNTED(unlinkat)
COUNTED(write)
