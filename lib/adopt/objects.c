/*
 * A hash table with a fixed number of chains. Writers take a lock, and readers do not.
 *
 * A reader may be at an entry while it is removed, so entries are never freed. They are reused, and
 * there are never more of them than the most keys that the table has held at once. Reuse can lead a
 * reader into another chain. A hit is right all the same, so only a miss is checked: it stands if
 * no entry was removed meanwhile.
 */
#include "lib/adopt/objects.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "lib/base/util.h"

struct object_entry *_Atomic object_buckets[1 << OBJECT_BUCKET_BITS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct object_entry *_Atomic unused;
static atomic_ulong removals;

void *object_search(const void *key)
{
	unsigned long before;

	do {
		before = removals;
		for (struct object_entry *entry = *object_bucket(key); entry; entry = entry->next)
			if (entry->key == key)
				return entry->object;
	} while (before != removals);
	return NULL;
}

/* The link to the key's entry, or the empty link at the end of its chain. */
static struct object_entry *_Atomic *find_link(const void *key)
{
	struct object_entry *_Atomic *link = object_bucket(key);

	while (*link && (*link)->key != key)
		link = &(*link)->next;
	return link;
}

static struct object_entry *take_entry(void)
{
	struct object_entry *entry = unused;

	if (entry)
		unused = entry->next_unused;
	else
		entry = malloc(sizeof(*entry));
	if (entry)
		entry->next = NULL;
	return entry;
}

/* A new key goes last, so that short-lived registrations do not slow the lookup of a QP. */
static int add(const void *key, void *object, bool inherited)
{
	struct object_entry *_Atomic *link;
	struct object_entry *entry;

	pthread_mutex_lock(&lock);
	link = find_link(key);
	entry = *link ? *link : take_entry();
	if (entry) {
		entry->inherited = inherited;
		entry->object = object;
		entry->key = key;
		*link = entry;
	}
	pthread_mutex_unlock(&lock);
	return entry ? 0 : -ENOMEM;
}

int object_add(const void *key, void *object)
{
	return add(key, object, false);
}

int object_add_inherited(const void *key, void *object)
{
	return add(key, object, true);
}

static void remove_entry(struct object_entry *_Atomic *link)
{
	struct object_entry *entry = *link;

	*link = entry->next;
	entry->key = entry; /* which is nobody's key */
	removals++;
	entry->next_unused = unused;
	unused = entry;
}

void object_remove_if(const void *key, const void *object)
{
	struct object_entry *_Atomic *link;

	pthread_mutex_lock(&lock);
	link = find_link(key);
	if (*link && (*link)->object == object)
		remove_entry(link);
	pthread_mutex_unlock(&lock);
}

void object_remove(const void *key)
{
	object_remove_if(key, object_find(key));
}

/* Another thread may have been writing at the fork. Every list is valid at every step. */
void objects_after_fork(void)
{
	pthread_mutex_init(&lock, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(object_buckets); i++) {
		struct object_entry *_Atomic *link = &object_buckets[i];

		while (*link) {
			if ((*link)->inherited)
				link = &(*link)->next;
			else
				remove_entry(link);
		}
	}
}
