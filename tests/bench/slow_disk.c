/* Preloaded into a service: each sync takes SLOW_DISK_MS longer, and adds a byte to the
   file SLOW_DISK_TALLY. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static int slowly(const char *name, int file) {
    long delay = atol(getenv("SLOW_DISK_MS"));
    struct timespec left = {delay / 1000, delay % 1000 * 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
    int tally = open(getenv("SLOW_DISK_TALLY"), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (tally < 0 || write(tally, ".", 1) != 1) {
        abort();
    }
    close(tally);
    return ((int (*)(int))dlsym(RTLD_NEXT, name))(file);
}

int fsync(int file) { return slowly("fsync", file); }

int fdatasync(int file) { return slowly("fdatasync", file); }
