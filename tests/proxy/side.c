/* One of several libraries of the same name, which tells which it is. */
const char side[] = SIDE;
