// An array of structures, passed to a function by pointer and copied whole.
// global: 1048576
// in: float 8388608
// out: float 8388608
typedef struct { float position[3], mass, velocity[3], age; } particle;
void advance(particle *p, float dt) {
    p->velocity[1] -= 9.81f * dt;
    for (int axis = 0; axis < 3; axis++) {
        p->position[axis] += p->velocity[axis] * dt / (1 + p->mass);
        if (p->position[axis] < 0) p->position[axis] *= -1, p->velocity[axis] *= -0.8f;
    }
    p->age += dt;
}
kernel void run(global const particle *in, global particle *out) {
    particle p = in[get_global_id(0)];
    for (int step = 0; step < 4; step++) advance(&p, 0.05f);
    out[get_global_id(0)] = p;
}
