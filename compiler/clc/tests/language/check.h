// Every kernel of these tests takes `global int *report`: the count of checks, then the line of the
// first that failed, then a zero that the compiler cannot know.
#define TEST(name) kernel void name(global int *report)
#define CHECK(...) (report[0]++, (__VA_ARGS__) || report[1] ? 0 : (report[1] = __LINE__))
#define ZERO (report[2])
#define IS_TYPE(value, type) _Generic((value), type: 1, default: 0)
