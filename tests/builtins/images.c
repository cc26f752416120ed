/* Checks reads and writes of every image format, and every sampler on every kind of image. */
#include <math.h>

#include "kernel.h"

enum { SIDE = 5, SAMPLES = 512 };
static int failures;

static void expect_near(double got, double wanted, double tolerance, const char *what, unsigned a,
                        unsigned b) {
    if (fabs(got - wanted) <= tolerance || failures++ > 20) return;
    fprintf(stderr, "%s %#x %#x: %.9g, not %.9g\n", what, a, b, got, wanted);
}

static cl_mem create_image(cl_image_format format, cl_image_desc shape, void *pixels) {
    cl_int status;
    cl_mem image = clCreateImage(context, CL_MEM_USE_HOST_PTR, &format, &shape, pixels, &status);
    CHECK(status);
    return image;
}

/* Which stored channel gives red, green, blue and alpha; `z` is zero and `o` is one. */
static const char *sources(cl_channel_order order) {
    switch (order) {
    case CL_R:
    case CL_DEPTH: return "0zzo";
    case CL_A: return "zzz0";
    case CL_RG: return "01zo";
    case CL_RA: return "0zz1";
    case CL_RGB: return "012o";
    case CL_BGRA:
    case CL_sBGRA: return "2103";
    case CL_ARGB: return "1230";
    case CL_ABGR: return "3210";
    case CL_INTENSITY: return "0000";
    case CL_LUMINANCE: return "000o";
    default: return "0123";
    }
}

static double channel(cl_channel_type type, const void *pixel, int i) {
    uint32_t packed;
    memcpy(&packed, pixel, sizeof packed);
    switch (type) {
    case CL_SNORM_INT8: return ((const int8_t *)pixel)[i] / 127.0;
    case CL_SNORM_INT16: return ((const int16_t *)pixel)[i] / 32767.0;
    case CL_UNORM_INT8: return ((const uint8_t *)pixel)[i] / 255.0;
    case CL_UNORM_INT16: return ((const uint16_t *)pixel)[i] / 65535.0;
    case CL_UNORM_SHORT_565:
        return i == 1 ? (packed >> 5 & 63) / 63.0 : (packed >> (i ? 0 : 11) & 31) / 31.0;
    case CL_UNORM_SHORT_555: return (packed >> 5 * (2 - i) & 31) / 31.0;
    case CL_UNORM_INT_101010: return (packed >> 10 * (2 - i) & 1023) / 1023.0;
    case CL_SIGNED_INT8: return ((const int8_t *)pixel)[i];
    case CL_SIGNED_INT16: return ((const int16_t *)pixel)[i];
    case CL_SIGNED_INT32: return ((const int32_t *)pixel)[i];
    case CL_UNSIGNED_INT8: return ((const uint8_t *)pixel)[i];
    case CL_UNSIGNED_INT16: return ((const uint16_t *)pixel)[i];
    case CL_UNSIGNED_INT32: return ((const uint32_t *)pixel)[i];
    case CL_HALF_FLOAT: return ((const _Float16 *)pixel)[i];
    default: return ((const float *)pixel)[i];
    }
}

static double component(cl_image_format format, const void *pixel, int index) {
    char source = sources(format.image_channel_order)[index];
    if (source > '3') return source == 'o';
    double c = channel(format.image_channel_data_type, pixel, source - '0');
    int is_srgb = format.image_channel_order == CL_sRGBA || format.image_channel_order == CL_sBGRA;
    return !is_srgb || index == 3 ? c : c <= 0.04045 ? c / 12.92 : pow((c + 0.055) / 1.055, 2.4);
}

/* Reads random pixels, and writes what it read to a second image, which must end up the same. */
static void check_format(cl_image_format format) {
    _Alignas(128) static uint8_t pixels[2][16 * SAMPLES];
    static double colours[SAMPLES][4];
    cl_channel_order order = format.image_channel_order;
    cl_channel_type type = format.image_channel_data_type;
    int is_signed = type >= CL_SIGNED_INT8 && type <= CL_SIGNED_INT32;
    int is_unsigned = type >= CL_UNSIGNED_INT8 && type <= CL_UNSIGNED_INT32;
    const char *suffix = is_signed ? "i" : is_unsigned ? "ui" : "f";
    /* Leaves out NaN, infinity, and the one value below -1. */
    for (size_t i = 0; i < sizeof pixels[0]; i++) {
        pixels[0][i] = random_bits() & (type >= CL_HALF_FLOAT ? 0xbf : 0xff);
        pixels[0][i] += pixels[0][i] == 0x80;
    }
    cl_image_desc shape = {
        .image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 32, .image_height = 16};
    cl_mem images[] = {create_image(format, shape, pixels[0]),
                       create_image(format, shape, pixels[1])};
    const char *kind = order == CL_DEPTH ? "image2d_depth_t" : "image2d_t";
    cl_kernel kernel = build_kernel(
        "#define READ read_image%s(from, at)\n"
        "kernel void test(global double4 *out, read_only %s from, write_only %s to) {\n"
        "    int i = get_global_id(0), width = get_image_width(from);\n"
        "    int2 at = (int2)(i %% width, i / width);\n"
        "    out[i] = %s;\n"
        "    write_image%s(to, at, READ);\n"
        "    write_image%s(to, at + (int2)(0, 1 << 30), READ);\n"
        "}",
        suffix, kind, kind,
        order == CL_DEPTH ? "(double4)(READ, 0, 0, 1)" : "convert_double4(READ)", suffix, suffix);
    for (int i = 0; i < 2; i++) CHECK(clSetKernelArg(kernel, 1 + i, sizeof(cl_mem), &images[i]));
    run_kernel(kernel, SAMPLES, 0, &(Array){colours, sizeof colours}, 1);
    size_t size, origin[3] = {0}, region[3] = {32, 16, 1};
    CHECK(clGetImageInfo(images[0], CL_IMAGE_ELEMENT_SIZE, sizeof size, &size, NULL));
    CHECK(clEnqueueReadImage(queue, images[1], CL_TRUE, origin, region, 0, 0, pixels[1], 0, NULL,
                             NULL));
    for (size_t i = 0; i < 4 * SAMPLES; i++) {
        double wanted = component(format, pixels[0] + i / 4 * size, i % 4);
        double tolerance = *suffix == 'f' && wanted != 1 ? fabs(wanted) * 2e-6 : 0;
        expect_near(colours[i / 4][i % 4], wanted, tolerance, "read of format", order, type);
        double written = component(format, pixels[1] + i / 4 * size, i % 4);
        expect_near(written, wanted, 0, "write of format", order, type);
    }
    for (int i = 0; i < 2; i++) CHECK(clReleaseMemObject(images[i]));
    CHECK(clReleaseKernel(kernel));
}

typedef struct {
    const char *name, *swizzle;
    cl_mem_object_type type;
    int axes, is_array;
} Kind;

static const Kind kinds[] = {
    {"image1d_t", "x", CL_MEM_OBJECT_IMAGE1D, 1, 0},
    {"image1d_array_t", "xy", CL_MEM_OBJECT_IMAGE1D_ARRAY, 1, 1},
    {"image2d_t", "xy", CL_MEM_OBJECT_IMAGE2D, 2, 0},
    {"image2d_array_t", "xyzw", CL_MEM_OBJECT_IMAGE2D_ARRAY, 2, 1},
    {"image3d_t", "xyzw", CL_MEM_OBJECT_IMAGE3D, 3, 0},
};

/* The sizes differ along each axis, so that mixing them up shows. */
static int extent(int axis) { return SIDE - axis; }

/* The pixel that an index stands for, or -1 for the border. */
static int address(int i, int size, cl_addressing_mode mode) {
    int folded = (i % (2 * size) + 2 * size) % (2 * size);
    switch (mode) {
    case CL_ADDRESS_CLAMP_TO_EDGE: return i < 0 ? 0 : i < size ? i : size - 1;
    case CL_ADDRESS_REPEAT: return folded % size;
    case CL_ADDRESS_MIRRORED_REPEAT: return folded < size ? folded : 2 * size - 1 - folded;
    default: return i >= 0 && i < size ? i : -1;
    }
}

typedef struct {
    cl_bool is_normalized;
    cl_addressing_mode mode;
    cl_filter_mode filter;
} Sampler;

static double sample(const Kind *kind, Sampler sampler, const float *pixels, const float *at,
                     int axis) {
    int size = extent(axis), stride = axis == 0 ? 1 : axis == 1 ? SIDE : SIDE * (SIDE - 1);
    if (axis == kind->axes)
        return pixels[kind->is_array * stride *
                      address(rint(at[axis]), size, CL_ADDRESS_CLAMP_TO_EDGE)];
    int is_linear = sampler.filter == CL_FILTER_LINEAR;
    double u = at[axis] * (sampler.is_normalized ? size : 1) - is_linear * 0.5, sum = 0;
    for (int step = 0; step <= is_linear; step++) {
        int index = address(floor(u) + step, size, sampler.mode);
        double weight = is_linear ? 1 - fabs(floor(u) + step - u) : 1;
        if (index >= 0)
            sum += weight * sample(kind, sampler, pixels + index * stride, at, axis + 1);
    }
    return sum;
}

static void check_samplers(const Kind *kind) {
    _Alignas(128) static float pixels[SIDE * SIDE * SIDE];
    static float places[SAMPLES][4], colours[SAMPLES];
    for (size_t i = 0; i < COUNT_OF(pixels); i++) pixels[i] = 1 + random_bits() % 1000;
    cl_image_desc shape = {.image_type = kind->type,
                           .image_width = extent(0),
                           .image_height = extent(1),
                           .image_depth = extent(2),
                           .image_array_size = extent(kind->axes)};
    cl_mem image = create_image((cl_image_format){CL_R, CL_FLOAT}, shape, pixels);
    cl_kernel kernel = build_kernel(
        "kernel void test(global float *out, global float4 *at, %s image, sampler_t sampler) {\n"
        "    out[get_global_id(0)] = read_imagef(image, sampler, at[get_global_id(0)].%s).x;\n"
        "}",
        kind->name, kind->swizzle);
    CHECK(clSetKernelArg(kernel, 2, sizeof image, &image));
    for (int choice = 0; choice < 20; choice++) {
        Sampler s = {choice & 1, CL_ADDRESS_NONE + choice / 4,
                     CL_FILTER_NEAREST + (choice >> 1 & 1)};
        if (s.mode >= CL_ADDRESS_REPEAT && !s.is_normalized) continue;
        cl_sampler_properties properties[] = {CL_SAMPLER_NORMALIZED_COORDS,
                                              s.is_normalized,
                                              CL_SAMPLER_ADDRESSING_MODE,
                                              s.mode,
                                              CL_SAMPLER_FILTER_MODE,
                                              s.filter,
                                              0};
        cl_sampler sampler = clCreateSamplerWithProperties(context, properties, NULL);
        CHECK(clSetKernelArg(kernel, 3, sizeof sampler, &sampler));
        /* Odd multiples of 1/128 never fall on the edge of a pixel. The first place is wild. */
        for (size_t i = 0; i < 4 * SAMPLES; i++)
            places[i / 4][i % 4] = ((int)(random_bits() % 640) * 2 - 513) / 128.0f;
        memcpy(places[0], (float[]){NAN, 1e30f, -INFINITY, 0}, sizeof places[0]);
        Array arrays[] = {{colours, sizeof colours}, {places, sizeof places}};
        run_kernel(kernel, SAMPLES, 0, arrays, 2);
        for (size_t i = 1; i < SAMPLES; i++)
            expect_near(colours[i], sample(kind, s, pixels, places[i], 0), 1e-3, kind->name, s.mode,
                        s.filter);
        CHECK(clReleaseSampler(sampler));
    }
    CHECK(clReleaseMemObject(image));
    CHECK(clReleaseKernel(kernel));
}

int main(void) {
    cl_image_format formats[256];
    cl_uint count;
    open_device();
    CHECK(clGetSupportedImageFormats(context, CL_MEM_READ_WRITE, CL_MEM_OBJECT_IMAGE2D,
                                     COUNT_OF(formats), formats, &count));
    for (cl_uint i = 0; i < count; i++) check_format(formats[i]);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) check_samplers(&kinds[i]);
    printf("%u formats\n", count);
    return failures > 0;
}
