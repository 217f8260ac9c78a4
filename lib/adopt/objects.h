/*
 * Finds the layer's object for a verbs object of the program's. Every post and poll does so, which
 * is why a lookup takes no lock. It may run beside any change to another key.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define OBJECT_BUCKET_BITS 14

/* These three are here only for the inline functions. */
struct object_entry {
	const void *_Atomic key;
	void *_Atomic object;
	struct object_entry *_Atomic next;
	struct object_entry *next_unused;
	bool inherited;
};
extern struct object_entry *_Atomic object_buckets[1 << OBJECT_BUCKET_BITS]
	__attribute__((visibility("hidden")));
void *object_search(const void *key);

static inline struct object_entry *_Atomic *object_bucket(const void *key)
{
	return &object_buckets[(uint64_t)(uintptr_t)key * UINT64_C(0x9e3779b97f4a7c15) >>
			       (64 - OBJECT_BUCKET_BITS)];
}

/* NULL unless the key is the first of its chain. It makes no call, so its caller saves no register.
 */
static inline void *object_find_first(const void *key)
{
	struct object_entry *first = atomic_load_explicit(object_bucket(key), memory_order_acquire);

	if (__builtin_expect(
		    first && atomic_load_explicit(&first->key, memory_order_acquire) == key, 1))
		return atomic_load_explicit(&first->object, memory_order_relaxed);
	return NULL;
}

/* NULL if the key is not in the table. */
static inline void *object_find(const void *key)
{
	void *object = object_find_first(key);

	return __builtin_expect(!!object, 1) ? object : object_search(key);
}

/* Returns -ENOMEM, or 0. If the key is in the table, its object is replaced. */
int object_add(const void *key, void *object);
/* The same, for an object that a forked child keeps. */
int object_add_inherited(const void *key, void *object);

void object_remove(const void *key);
/*
 * Removes the key only if it still has this object. Use it after the verbs object has been freed,
 * when another thread may already have been given the same address.
 */
void object_remove_if(const void *key, const void *object);

/* In a forked child: removes every key that is not inherited. */
void objects_after_fork(void);
