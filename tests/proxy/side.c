/* One of several libraries of the same name, which tells which it is. */
#ifndef SIDE
#define SIDE ""
#endif
const char side[] = SIDE;
