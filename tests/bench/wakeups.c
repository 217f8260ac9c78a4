/*
 * The kernel's CPU time for two stand-ins, over loopback, for the estimate in docs/fabrics.md. For
 * a heartbeat: sleep until a timer, send a datagram, wait for it with epoll, and read until there
 * is no more. For a TCP keepalive: send one byte, have it acknowledged, and read it.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "tests/bench/die.h"

#define ROUNDS 4000
#define PAUSE_NS 500000
#define MUST(call) ((call) < 0 ? die("%s failed", #call) : (void)0)

static double cpu_microseconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static int bound_socket(int type, struct sockaddr_in *address)
{
	socklen_t length = sizeof(*address);
	int fd = socket(AF_INET, type, 0);

	*address = (struct sockaddr_in){ AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	MUST(fd);
	MUST(bind(fd, (struct sockaddr *)address, length));
	MUST(getsockname(fd, (struct sockaddr *)address, &length));
	return fd;
}

static double heartbeat(void)
{
	const struct itimerspec pause = { .it_value.tv_nsec = PAUSE_NS };
	struct epoll_event event = { .events = EPOLLIN };
	struct sockaddr_in address;
	int fd = bound_socket(SOCK_DGRAM | SOCK_NONBLOCK, &address);
	int epoll = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0);
	char bytes[8] = "";
	double began;

	MUST(connect(fd, (struct sockaddr *)&address, sizeof(address)));
	MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
	MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, timer, &event));
	began = cpu_microseconds();
	for (int i = 0; i < ROUNDS; i++) {
		MUST(timerfd_settime(timer, 0, &pause, NULL));
		MUST(epoll_wait(epoll, &event, 1, -1));
		MUST(timerfd_settime(timer, 0, &pause, NULL));
		MUST(write(fd, bytes, sizeof(bytes)));
		MUST(epoll_wait(epoll, &event, 1, -1));
		while (read(fd, bytes, sizeof(bytes)) > 0)
			continue;
	}
	return (cpu_microseconds() - began) / ROUNDS;
}

static double keepalive(void)
{
	struct sockaddr_in address;
	int listener = bound_socket(SOCK_STREAM, &address),
	    caller = socket(AF_INET, SOCK_STREAM, 0);
	int called, on = 1;
	char byte = 0;
	double began;

	MUST(caller);
	MUST(listen(listener, 1));
	MUST(connect(caller, (struct sockaddr *)&address, sizeof(address)));
	MUST(setsockopt(caller, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)));
	called = accept(listener, NULL, NULL);
	MUST(called);
	began = cpu_microseconds();
	for (int i = 0; i < ROUNDS; i++) {
		MUST(write(caller, &byte, 1));
		MUST(read(called, &byte, 1));
	}
	return (cpu_microseconds() - began) / ROUNDS;
}

int main(void)
{
	printf("{\"heartbeat_us\": %.1f, \"keepalive_us\": %.1f}\n", heartbeat(), keepalive());
	return 0;
}
