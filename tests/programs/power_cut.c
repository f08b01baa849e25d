/* Preloaded, it keeps in $DISK what a disk is bound to hold after a power cut: each file and each
 * directory as it was at its last sync, under its inode's number. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Keeps a file open for good, so that no other is given its number. */
static void reserve(int dir, const char *name, ino_t number) {
    char mark[4096];
    snprintf(mark, sizeof mark, "%s/%lu.reserved", getenv("DISK"), number);
    int made = open(mark, O_CREAT | O_EXCL, 0600);
    if (made >= 0) {
        close(made);
        openat(dir, name, O_PATH);
    }
}

static void copy_names(const char *path, FILE *copy) {
    DIR *dir = opendir(path);
    for (struct dirent *it; (it = readdir(dir));) {
        struct stat file;
        if (it->d_name[0] == '.' || fstatat(dirfd(dir), it->d_name, &file, 0)) continue;
        reserve(dirfd(dir), it->d_name, file.st_ino);
        fprintf(copy, "%s %lu %s\n", S_ISDIR(file.st_mode) ? "dir" : "file", file.st_ino, it->d_name);
    }
    closedir(dir);
}

static void copy_bytes(const char *path, FILE *copy) {
    char bytes[65536];
    FILE *file = fopen(path, "r");
    for (size_t count; (count = fread(bytes, 1, sizeof bytes, file));) fwrite(bytes, 1, count, copy);
    fclose(file);
}

int fsync(int fd) {
    char path[64], part[4096], whole[4096];
    struct stat file;
    if (fstat(fd, &file)) return -1;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    snprintf(part, sizeof part, "%s/%d.part", getenv("DISK"), gettid());
    snprintf(whole, sizeof whole, "%s/%lu", getenv("DISK"), file.st_ino);
    reserve(AT_FDCWD, path, file.st_ino);
    FILE *copy = fopen(part, "w");
    (S_ISDIR(file.st_mode) ? copy_names : copy_bytes)(path, copy);
    fclose(copy);
    return rename(part, whole);
}
