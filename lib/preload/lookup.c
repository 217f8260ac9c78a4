/*
 * Hooks dlsym() and dlvsym(), for programs that load verbs with dlopen().
 *
 * A lookup that would find one of our calls in libibverbs or librdmacm gets the stub's function.
 * A lookup that would find the stub's function, and nothing without the stub, fails. Every other
 * lookup goes to the next dlsym() or dlvsym().
 *
 * RTLD_NEXT and RTLD_DEFAULT depend on the return address, so that last step must be a jump. C
 * cannot promise one. Each hook is therefore assembly, which asks a C function what to do.
 */
#include <dlfcn.h>
#include <errno.h>

#include "lib/preload/loader.h"
#include "lib/preload/stub.h"

#ifdef HAVE_LOOKUP_HOOKS

/* Both ABIs return this in two registers. */
struct answer {
	void *result;
	void *jump_to; /* NULL to return `result` */
};

struct answer answer_dlsym(const void *caller, void *handle, const char *name);
struct answer answer_dlvsym(const void *caller, void *handle, const char *name,
			    const char *version);

static struct answer pass_on(const char *version)
{
	return (struct answer){ .jump_to = loader_next_lookup(version) };
}

static struct answer answer_call(const void *caller, void *handle, enum call call, const char *name,
				 const char *version)
{
	bool from_library = !loader_is_main_program(caller);
	void *found;

	if (handle == RTLD_NEXT && from_library)
		return pass_on(version);
	found = loader_look_up(handle == RTLD_NEXT ? RTLD_DEFAULT : handle, name, version);
	if (found == stub_function(call)) {
		/* A library's RTLD_DEFAULT may also cover objects loaded with RTLD_LOCAL. */
		if (handle == RTLD_DEFAULT && from_library && real_in_library(call))
			return pass_on(version);
		if (!loader_look_up(RTLD_NEXT, name, version))
			return (struct answer){ .result = NULL }; /* dlerror() has the reason */
	} else if (found && handle != RTLD_NEXT && found == real_in_library(call)) {
		return (struct answer){ .result = stub_function(call) };
	}
	return pass_on(version);
}

struct answer answer_dlvsym(const void *caller, void *handle, const char *name, const char *version)
{
	enum call call = call_named(name);
	int error_number = errno;
	struct answer answer = call == CALL_COUNT
				       ? pass_on(version)
				       : answer_call(caller, handle, call, name, version);

	errno = error_number;
	return answer;
}

struct answer answer_dlsym(const void *caller, void *handle, const char *name)
{
	return answer_dlvsym(caller, handle, name, NULL);
}

/* clang-format off */
#ifdef __x86_64__
#define HOOK_BODY(answer) \
	"endbr64\n" \
	"push %rdi\n .cfi_adjust_cfa_offset 8\n" \
	"push %rsi\n .cfi_adjust_cfa_offset 8\n" \
	"push %rdx\n .cfi_adjust_cfa_offset 8\n" \
	"mov %rdx, %rcx\n" \
	"mov %rsi, %rdx\n" \
	"mov %rdi, %rsi\n" \
	"mov 24(%rsp), %rdi\n" \
	"call " answer "\n" \
	"mov %rdx, %r11\n" \
	"pop %rdx\n .cfi_adjust_cfa_offset -8\n" \
	"pop %rsi\n .cfi_adjust_cfa_offset -8\n" \
	"pop %rdi\n .cfi_adjust_cfa_offset -8\n" \
	"test %r11, %r11\n" \
	"jz 1f\n" \
	"jmp *%r11\n" \
	"1: ret\n"
#else
#define HOOK_BODY(answer) \
	"hint 34\n" /* bti c */ \
	"stp x29, x30, [sp, -48]!\n" \
	".cfi_def_cfa_offset 48\n .cfi_offset 29, -48\n .cfi_offset 30, -40\n" \
	"mov x29, sp\n" \
	"stp x0, x1, [sp, 16]\n" \
	"str x2, [sp, 32]\n" \
	"mov x3, x2\n" \
	"mov x2, x1\n" \
	"mov x1, x0\n" \
	"mov x0, x30\n" \
	"bl " answer "\n" \
	"mov x16, x1\n" \
	"ldp x9, x1, [sp, 16]\n" \
	"ldr x2, [sp, 32]\n" \
	"ldp x29, x30, [sp], 48\n" \
	".cfi_def_cfa_offset 0\n .cfi_restore 29\n .cfi_restore 30\n" \
	"cbz x16, 1f\n" \
	"mov x0, x9\n" \
	"br x16\n" \
	"1: ret\n"
#endif

#define HOOK(name) \
	__asm__(".pushsection .text\n" \
		".p2align 4\n" \
		".globl " name "\n" \
		".type " name ", %function\n" \
		name ":\n" \
		".cfi_startproc\n" \
		HOOK_BODY("answer_" name) \
		".cfi_endproc\n" \
		".size " name ", . - " name "\n" \
		".popsection\n")
/* clang-format on */

HOOK("dlsym");
HOOK("dlvsym");

#endif
