//! The sizes that follow from an image's format and description.

use crate::*;

impl cl_image_format {
    /// The channels stored in an element, padding channels included.
    pub const fn channels(self) -> Option<usize> {
        Some(match self.image_channel_order {
            CL_R | CL_A | CL_INTENSITY | CL_LUMINANCE | CL_DEPTH => 1,
            CL_RG | CL_RA | CL_Rx | CL_DEPTH_STENCIL => 2,
            CL_RGB | CL_RGx | CL_sRGB => 3,
            CL_RGBA | CL_BGRA | CL_ARGB | CL_ABGR | CL_RGBx | CL_sRGBA | CL_sBGRA | CL_sRGBx => 4,
            _ => return None,
        })
    }

    /// The bytes of one element, or `None` for an unknown order or type.
    pub fn element_size(self) -> Option<usize> {
        let channels = self.channels()?;
        Some(match self.image_channel_data_type {
            CL_UNORM_SHORT_565 | CL_UNORM_SHORT_555 => 2,
            CL_UNORM_INT_101010 | CL_UNORM_INT_101010_2 | CL_UNORM_INT24 => 4,
            CL_SNORM_INT8 | CL_UNORM_INT8 | CL_SIGNED_INT8 | CL_UNSIGNED_INT8 => channels,
            CL_SNORM_INT16 | CL_UNORM_INT16 | CL_SIGNED_INT16 | CL_UNSIGNED_INT16
            | CL_HALF_FLOAT => 2 * channels,
            CL_SIGNED_INT32 | CL_UNSIGNED_INT32 | CL_FLOAT => 4 * channels,
            _ => return None,
        })
    }
}

impl cl_image_desc {
    /// The `region` argument that covers the whole image, or `None` if the type is not an image's.
    pub const fn full_region(&self) -> Option<[usize; 3]> {
        let (width, height) = (self.image_width, self.image_height);
        Some(match self.image_type {
            CL_MEM_OBJECT_IMAGE1D | CL_MEM_OBJECT_IMAGE1D_BUFFER => [width, 1, 1],
            CL_MEM_OBJECT_IMAGE1D_ARRAY => [width, self.image_array_size, 1],
            CL_MEM_OBJECT_IMAGE2D => [width, height, 1],
            CL_MEM_OBJECT_IMAGE2D_ARRAY => [width, height, self.image_array_size],
            CL_MEM_OBJECT_IMAGE3D => [width, height, self.image_depth],
            _ => return None,
        })
    }
}
