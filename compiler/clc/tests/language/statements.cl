int classify(long value) {
    int result = 0;
    switch (value) {
    case -1: result += 1;
    default: result += 2;
    case 1L << 40: return result + 4;
    case 10 ... 19: return 50;
    case 1: case 2: case 3: case 4: break;
    }
    return 99;
}

TEST(switches) {
    CHECK(classify(-1) == 7 && classify(0) == 6 && classify(1L << 40) == 4);
    CHECK(classify(9) == 6 && classify(19) == 50 && classify(20) == 6 && classify(3) == 99);
    int count = 7, copied = 0, rounds = (count + 3) / 4;
    switch (count % 4) {
    case 0: do { copied++;
    case 3:      copied++;
    case 2:      copied++;
    case 1:      copied++;
            } while (--rounds > 0);
    }
    CHECK(copied == 7);
}

TEST(loops) {
    int sum = 0;
    __attribute__((opencl_unroll_hint(2)))
    for (int i = 0, j = 10;; i++, j--) {
        switch (i) { case 1: continue; case 2: break; }
        if (i >= j) break;
        sum += i;
    }
    CHECK(sum == 9);
#pragma unroll
    do { if (sum++ < 20) continue; } while (sum < 12);
    while (sum > 3) sum /= 2;
    CHECK(sum == 3);
    if (ZERO) if (1) sum = 1; else sum = 2;
    if (sum == 1) sum = 10; else if (sum == 3) sum = 20; else sum = 30;
    CHECK(sum == 20);
}

TEST(jumps) {
    int n = 0;
    goto middle;
    while (n < 10) {
        n += 3;
    middle:
        if (++n == 9) goto done;
    }
    n = -1;
done:
    CHECK(n == 9);
    for (n = 0; n < 9; n++) n += ({ if (n == 4) break; 1; });
    CHECK(n == 4);
}

typedef int name;

TEST(scopes) {
    int x = 1;
    { int x = 2; name name = x; CHECK(name == 2); }
    { struct name { int x; } s = {x}; name y = s.x; CHECK(y == 1); }
    { int uint = 3, min = 4; CHECK(uint + min == 7); }
    __typeof__(x + 1L) wide = min(x, 5);
    CHECK(sizeof(x++) == 4 && x == 1 && sizeof wide == 8 && __func__[1] == 'c');
}
