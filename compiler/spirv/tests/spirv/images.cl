constant sampler_t smooth = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_LINEAR;

kernel void k(global int4* out, image2d_t colours, image3d_t volume, image1d_array_t rows,
              image2d_depth_t depths, write_only image2d_t signs, read_write image2d_array_t layers) {
    int id = get_global_id(0);
    global int4* next = out + id * 8;
    *next++ = as_int4(read_imagef(colours, smooth, (float2)(id * 0.4f, -0.3f)));
    *next++ = read_imagei(volume, (int4)(id, 1, 1, 0));
    *next++ = as_int4(read_imageui(rows, (int2)(id, 1)));
    *next++ = as_int(read_imagef(depths, (int2)(1, id)));
    *next++ = get_image_dim(volume);
    *next++ = (int4)(get_image_array_size(rows), get_image_height(layers),
                     get_image_channel_order(colours), get_image_channel_data_type(volume));
    write_imagei(signs, (int2)(id, 2), (int4)(-300, -1, id, 300));
    uint4 old = read_imageui(layers, (int4)(id, 0, 1, 0));
    write_imageui(layers, (int4)(id, 1, 1, 0), old + (uint4)(0, 100, 200, 0x80000000));
}
