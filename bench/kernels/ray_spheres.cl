// The nearest of 64 spheres and its shading: float3 geometry with early exits.
// global: 512 512
// in: float 256
// out: float 262144
kernel void run(constant float4 *spheres, global float *out) {
    float3 eye = (float3)(0.5f, 0.5f, -2), normal = 0;
    float3 ray = normalize((float3)(get_global_id(0) / 512.0f, get_global_id(1) / 512.0f, 0) - eye);
    float nearest = INFINITY;
    for (int i = 0; i < 64; i++) {
        float3 centre = spheres[i].xyz - eye;
        float radius = 0.1f * spheres[i].w, along = dot(centre, ray);
        float gap = radius * radius - dot(centre, centre) + along * along;
        if (gap < 0) continue;
        float t = along - sqrt(gap);
        if (t < nearest) nearest = t, normal = (ray * t - centre) / radius;
    }
    out[get_global_id(1) * 512 + get_global_id(0)] = pow(fmax(-normal.z, 0), 2.2f);
}
