/* What a shell cannot try by itself. `attempt VERB [TARGET]` exits 0 if it worked. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

/* A test that fails leaves nothing for longer than this many seconds. */
enum { LIFE = 300 };

/* An abstract name starts after one zero byte. */
static int reach(const char *name, size_t offset, int listen_first) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path + offset, name, sizeof address.sun_path - 2);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + offset + strlen(address.sun_path + offset);
    if (listen_first) {
        int server = socket(AF_UNIX, SOCK_STREAM, 0);
        if (bind(server, (struct sockaddr *)&address, size) || listen(server, 1)) return -1;
    }
    return connect(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&address, size);
}

static struct sockaddr_in loopback(const char *port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(atoi(port)), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* Sends one byte to a loopback port. With `flags` it does not connect first. */
static long send_byte(const char *port, int type, int protocol, int flags) {
    struct sockaddr_in address = loopback(port);
    int client = socket(AF_INET, type, protocol);
    if (!flags && connect(client, (struct sockaddr *)&address, sizeof address)) return -1;
    return sendto(client, "x", 1, flags, (struct sockaddr *)&address, sizeof address);
}

static long serve_port(const char *port) {
    struct sockaddr_in address = loopback(port);
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(server, (struct sockaddr *)&address, sizeof address) || listen(server, 1)) return -1;
    return send_byte(port, SOCK_STREAM, 0, 0);
}

/* Leaves a process that is in a session of its own, has no parent, environment or
   standard streams, ignores TERM, and holds a lock on `path` for as long as it lives. */
static int detach(const char *path, int keep_forking) {
    if (flock(open(path, O_RDWR | O_CREAT, 0600), LOCK_SH)) return -1;
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    int detached[2];
    char nothing;
    if (pipe2(detached, O_CLOEXEC)) return -1;
    if (fork()) return close(detached[1]) || read(detached[0], &nothing, 1) ? -1 : 0;
    setsid();
    if (fork()) _exit(0);
    for (int stream = 0; stream < 3; stream++) close(stream);
    if (keep_forking) {
        close(detached[1]);
        for (time_t end = time(NULL) + LIFE; time(NULL) < end; usleep(500))
            if (fork()) _exit(0);
        _exit(0);
    }
    char seconds[8];
    snprintf(seconds, sizeof seconds, "%d", LIFE);
    return execle("/bin/sleep", "sleep", seconds, NULL, (char *[]){NULL});
}

/* Sets a limit to what it is already. */
static int set_limit(pid_t pid, int resource) {
    struct rlimit limit;
    return prlimit(pid, resource, NULL, &limit) || prlimit(pid, resource, &limit, NULL) ? -1 : 0;
}

static int own_terminal(void) {
    int master = posix_openpt(O_RDWR);
    return master < 0 || unlockpt(master) ? -1 : open(ptsname(master), O_RDWR | O_NOCTTY);
}

/* A new network namespace starts with its loopback down. */
static int raise_loopback(void) {
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    return ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, &request);
}

static long attempt(const char *verb, const char *target) {
    if (!strcmp(verb, "connect")) return reach(target, 0, 0);
    if (!strcmp(verb, "abstract")) return reach(target, 1, 0);
    if (!strcmp(verb, "serve")) return reach(target, 0, 1);
    if (!strcmp(verb, "tcp")) return send_byte(target, SOCK_STREAM, 0, 0);
    if (!strcmp(verb, "multipath")) return send_byte(target, SOCK_STREAM, IPPROTO_MPTCP, 0);
    if (!strcmp(verb, "fast-open")) return send_byte(target, SOCK_STREAM, 0, MSG_FASTOPEN);
    if (!strcmp(verb, "udp")) return send_byte(target, SOCK_DGRAM, 0, 0);
    if (!strcmp(verb, "serve-port")) return serve_port(target);
    if (!strcmp(verb, "detach")) return detach(target, 0);
    if (!strcmp(verb, "chain")) return detach(target, 1);
    if (!strcmp(verb, "open")) return open(target, O_RDONLY | O_NOCTTY);
    if (!strcmp(verb, "truncate")) return truncate(target, 0);
    if (!strcmp(verb, "limit")) return set_limit(atoi(target), RLIMIT_NOFILE);
    if (!strcmp(verb, "mark")) return set_limit(0, RLIMIT_LOCKS);
    if (!strcmp(verb, "terminal")) return own_terminal();
    if (!strcmp(verb, "loopback")) return raise_loopback();
    if (!strcmp(verb, "type")) return ioctl(0, TIOCSTI, "x");
    /* In this process's own keyring, which ends with it. */
    if (!strcmp(verb, "key")) return syscall(SYS_add_key, "user", "attempt", "x", 1, -2);
    abort();
}

int main(int count, char **words) {
    return count < 2 || attempt(words[1], count > 2 ? words[2] : "") < 0;
}
