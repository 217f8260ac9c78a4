/*
 * What RHEL 8's headers lack. The numbers are those of x86-64, arm64, ppc64 and s390x. An older
 * kernel refuses them, and their callers handle that.
 */
#pragma once

#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#ifndef SO_BINDTOIFINDEX
#define SO_BINDTOIFINDEX 62
#endif
#ifndef SO_NETNS_COOKIE
#define SO_NETNS_COOKIE 71
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

#if !__GLIBC_PREREQ(2, 32)
#define strerrorname_np(number) NULL
#define strerrordesc_np strerror
#endif
