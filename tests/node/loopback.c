/* Preloaded into a program, keeps it on loopback. Each address or name that it tries to reach is
   appended to the file that REACHED names. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
typedef __CONST_SOCKADDR_ARG address_t;

static void note(const char *host, int port) {
    FILE *file = getenv("REACHED") ? fopen(getenv("REACHED"), "a") : NULL;
    if (!file) return;
    fprintf(file, port ? "%s:%d\n" : "%s\n", host, port);
    fclose(file);
}

static int allowed(address_t address) {
    const struct sockaddr_in *to = address.__sockaddr_in__;
    if (!to || to->sin_family == AF_UNIX || to->sin_family == AF_NETLINK) return 1;
    int ipv4 = to->sin_family == AF_INET;
    note(ipv4 ? inet_ntoa(to->sin_addr) : "IPv6", ntohs(to->sin_port));
    errno = ENETUNREACH;
    return ipv4 && to->sin_addr.s_addr == htonl(INADDR_LOOPBACK);
}

int bind(int fd, address_t address, socklen_t size) {
    if (address.__sockaddr__->sa_family == AF_INET6) return errno = EADDRNOTAVAIL, -1;
    if (address.__sockaddr__->sa_family != AF_INET) return REAL(bind)(fd, address, size);
    struct sockaddr_in local = *address.__sockaddr_in__;
    local.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return REAL(bind)(fd, &local, sizeof local);
}

int connect(int fd, address_t address, socklen_t size) {
    return allowed(address) ? REAL(connect)(fd, address, size) : -1;
}

ssize_t sendto(int fd, const void *data, size_t count, int flags, address_t to, socklen_t size) {
    return allowed(to) ? REAL(sendto)(fd, data, count, flags, to, size) : -1;
}

int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    struct addrinfo numeric = hints ? *hints : (struct addrinfo){0};
    numeric.ai_flags |= AI_NUMERICHOST;
    if (host) note(host, 0);
    return REAL(getaddrinfo)(host, service, &numeric, found);
}
