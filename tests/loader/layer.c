/* A mock layer that prints its NAME at each clRetainContext. With MODERN it has only the newer way
 * of starting, and prints when it is finalised. Its table ends after that one slot. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#ifndef NAME
#define NAME "layer"
#endif
#ifndef API_VERSION
#define API_VERSION 100
#endif

static const cl_icd_dispatch *below;
static cl_icd_dispatch own;

static cl_int retain(cl_context context)
{
    puts(NAME);
    return below->clRetainContext(context);
}

cl_int clGetLayerInfo(cl_uint name, size_t room, void *out, size_t *size_out)
{
    *(cl_uint *)out = API_VERSION;
    return CL_SUCCESS;
}

#ifdef MODERN
cl_int clDeinitLayer(void) { return puts(NAME " ends"), CL_SUCCESS; }

cl_int clInitLayerWithProperties(cl_uint slots, const cl_icd_dispatch *target, cl_uint *slots_out,
                                 const cl_icd_dispatch **table_out, const void *properties)
#else
cl_int clInitLayer(cl_uint slots, const cl_icd_dispatch *target, cl_uint *slots_out,
                   const cl_icd_dispatch **table_out)
#endif
{
    cl_uint platforms = 0;
    if (target->clGetPlatformIDs(0, NULL, &platforms) != CL_SUCCESS || platforms == 0)
        return CL_INVALID_VALUE;
    below = target;
    own.clRetainContext = retain;
    own.clReleaseContext = (void *)abort;
    *slots_out = offsetof(cl_icd_dispatch, clReleaseContext) / sizeof(void *);
    *table_out = &own;
    return CL_SUCCESS;
}
