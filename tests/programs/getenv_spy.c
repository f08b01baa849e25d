/* Preloaded, this prints "getenv NAME LIBRARY" for each variable that a library asks for. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char *look_up(const char *name, void *caller) {
    Dl_info library;
    if (dladdr(caller, &library)) dprintf(2, "getenv %s %s\n", name, library.dli_fname);
    size_t length = strlen(name);
    for (char **pair = environ; pair && *pair; pair++)
        if (!strncmp(*pair, name, length) && (*pair)[length] == '=') return *pair + length + 1;
    return NULL;
}

char *getenv(const char *name) { return look_up(name, __builtin_return_address(0)); }
char *secure_getenv(const char *name) { return look_up(name, __builtin_return_address(0)); }
