typedef struct { int a; char b; } pair;
typedef struct { pair items[2]; union { uint bits; float real; }; char name[4]; } outer;

struct __attribute__((packed)) tight { char a; int b; short c; };
typedef struct { char a; long b; } __attribute__((packed, aligned(4))) rounded;
struct spaced { char a; char b __attribute__((aligned(32))); };
#pragma pack(push, 2)
struct capped { char a; int b; };
#pragma pack(pop)
struct natural { char a; int b; };
enum colour { RED, GREEN = 5, BLUE };
enum __attribute__((packed)) tiny { ONLY = 200 };

TEST(layout) {
    CHECK(sizeof(pair) == 8 && sizeof(outer) == 24 && __builtin_offsetof(outer, items[1].b) == 12);
    CHECK(sizeof(struct tight) == 7 && sizeof(rounded) == 12 && __alignof__(rounded) == 4);
    CHECK(sizeof(struct spaced) == 64 && sizeof(struct capped) == 6 && sizeof(struct natural) == 8);
    CHECK(BLUE == 6 && sizeof(enum colour) == 4 && sizeof(enum tiny) == 1 && (enum colour)-1 > 0);
    char by_offset[(size_t) & ((outer *)0)->name];
    const int count = 3;
    int grid[count][count + 1];
    CHECK(sizeof by_offset == 20 && sizeof grid == 48 && sizeof *grid == 16);
}

constant outer elided = {1, 2, 3, 4, 5, "abc"};
constant outer designated = {.name = {'x'}, .items[1].a = 7, 8, .real = 1};
constant int sparse[] = {[4] = 1, 2, [1] = 3};
constant char words[][4] = {"ab", {"cde"}, "full"};
constant int *constant inside = &sparse[4] + 1;
constant char *constant texts[] = {"one", "tw" "o"};

TEST(static_initializers) {
    CHECK(elided.items[1].b == 4 && elided.bits == 5 && elided.name[2] == 'c');
    CHECK(designated.items[1].b == 8 && designated.bits == 0x3f800000 && !designated.items[0].a);
    CHECK(sizeof sparse == 24 && sparse[1] == 3 && sparse[ZERO] == 0 && *inside == 2);
    CHECK(sizeof words == 12 && words[1][2] == 'e' && words[2][3] == 'l' && words[0][3] == 0);
    CHECK(texts[ZERO + 1][2] == 'o' && inside - sparse == 5);
}

TEST(private_initializers) {
    for (int round = 0; round < 2; round++) {
        pair first = {round + 1};
        outer o = {first, {.b = 9}, .name = "z"};
        int table[] = {10, 20, 30}, changed[3] = {1};
        CHECK(o.items[0].a == round + 1 && o.items[1].b == 9 && !o.items[1].a && !o.name[3]);
        CHECK(table[round] == 10 * round + 10 && changed[0] == 1 && changed[2] == 0);
        changed[0] = changed[2] = o.name[3] = 5;
    }
    pair again[2] = {{1, 2}, {3, 4}, [0] = {5}};
    CHECK(again[0].a == 5 && again[0].b == 0 && again[1].b == 4);
    CHECK(((int[]){4, 5, 6})[ZERO + 1] == 5 && (pair){.b = 3}.b == 3);
}

#define TIMES_9(x) x x x x x x x x x

TEST(long_initializers) {
    for (int round = 0; round < 2; round++) {
        int many[100] = {TIMES_9(TIMES_9(1 + )) 0, [1 ... 80] = 3};
        struct { char before, text[600]; } s = {round, TIMES_9(TIMES_9("abcde"))};
        CHECK(many[0] == 81 && many[80] == 3 && many[81] == 0);
        CHECK(s.before == round && s.text[7] == 'c' && s.text[404] == 'e' && !s.text[405]);
        many[80] = many[81] = s.text[405] = 9;
    }
}

pair swapped(pair p) {
    int a = p.a;
    p.a = p.b;
    p.b = a;
    return p;
}

outer named(char letter) { return (outer){.name = {0, letter}}; }

TEST(by_value) {
    pair p = {1, 2}, q, r;
    q = r = swapped(p);
    CHECK(p.a == 1 && q.a == 2 && r.b == 1);
    p = swapped(swapped(swapped(p)));
    p = (pair){p.b, p.a};
    CHECK(p.a == 1 && p.b == 2 && (ZERO ? p : q).a == 2 && named('k').name[1] == 'k');
    CHECK(({ pair t = p; t.a = 40; t; }).a == 40);
}

int last_of(int rows[][3], int count) { return rows[count - 1][2]; }

TEST(pointers) {
    int grid[2][3] = {1, 2, 3, 4, 5, 6}, (*row)[3] = grid, *cell = row[1];
    CHECK(last_of(grid, 2) == 6 && cell[-1] == 3 && *(cell - 2u) == 2 && 1[cell] == 5);
    CHECK(cell - grid[0] == 3 && cell > *grid && cell != NULL && !!cell);
    CHECK(*(int *)((size_t)cell + 4) == 5 && *cell++ == 4 && *cell == 5);
    global int *none = 0;
    CHECK(!none && (ZERO ? report : NULL) == none);
    local int shared[4];
    shared[1] = 8;
    local int *in_local = shared;
    CHECK(in_local[1] == 8);
}
