//! Samplers.

use super::prelude::*;

pub use super::handle::retain as clRetainSampler;

pub fn clCreateSampler(
    context: &Shared<Context>,
    normalized: cl_bool,
    addressing: cl_addressing_mode,
    filter: cl_filter_mode,
) -> ClResult<cl_sampler> {
    Sampler::create(context, [normalized, addressing, filter], Vec::new()).map(give)
}

pub fn clCreateSamplerWithProperties(
    context: &Shared<Context>,
    properties: PropertyList<cl_sampler_properties>,
) -> ClResult<cl_sampler> {
    const KEYS: [cl_sampler_info; 3] =
        [CL_SAMPLER_NORMALIZED_COORDS, CL_SAMPLER_ADDRESSING_MODE, CL_SAMPLER_FILTER_MODE];
    require(!properties.has_repeated_key(), CL_INVALID_VALUE)?;
    let mut values = [CL_TRUE, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST];
    for (key, value) in properties.pairs() {
        let index = KEYS.iter().position(|&known| u64::from(known) == key);
        let (index, value) = index.zip(value.try_into().ok()).ok_or(ClError(CL_INVALID_VALUE))?;
        values[index] = value;
    }
    Sampler::create(context, values, properties.as_slice().to_vec()).map(give)
}

pub fn clReleaseSampler(sampler: Release<Sampler>) -> ClResult {
    sampler.release()
}

pub fn clGetSamplerInfo(
    sampler: &Shared<Sampler>,
    name: cl_sampler_info,
    out: InfoOut,
) -> ClResult {
    match name {
        CL_SAMPLER_REFERENCE_COUNT => out.value(sampler.references()),
        CL_SAMPLER_CONTEXT => out.value(sampler.context.handle()),
        CL_SAMPLER_NORMALIZED_COORDS => out.bool(sampler.normalized),
        CL_SAMPLER_ADDRESSING_MODE => out.value(sampler.addressing),
        CL_SAMPLER_FILTER_MODE => out.value(sampler.filter),
        CL_SAMPLER_PROPERTIES => out.slice(&sampler.properties),
        _ => Err(ClError(CL_INVALID_VALUE)),
    }
}
