/* A library for vendors and applications to clash over. FUNCTION returns VALUE. */
#ifndef FUNCTION
#define FUNCTION flavour
#endif
#ifndef VALUE
#define VALUE 0
#endif

int FUNCTION(void) { return VALUE; }
