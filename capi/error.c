//go:build cgo

#include <pthread.h>

#include "bridge.h"

/* A key, since a thread-local array would not fit the static space that dlopen gives a Go library. */
static pthread_key_t key;

__attribute__((constructor)) static void make_key(void) { pthread_key_create(&key, free); }

void weft_set_error(char *text) {
    free(pthread_getspecific(key));
    pthread_setspecific(key, text);
}

const char *weft_last_error(void) {
    const char *text = pthread_getspecific(key);
    return text ? text : "";
}
