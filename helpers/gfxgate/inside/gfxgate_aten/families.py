"""Operators that round alike, by `Call.name`."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


EXACT = _names("""
    _to_copy copy clone cat stack repeat flip roll index index_select gather take embedding where
    masked_fill masked_select masked_scatter index_fill index_copy tril triu constant_pad_nd
    fill zero zeros ones full zeros_like ones_like full_like new_zeros new_ones new_full eye
    select_backward slice_backward select_scatter slice_scatter diagonal_backward im2col
    pixel_shuffle pixel_unshuffle channel_shuffle reflection_pad1d reflection_pad2d reflection_pad3d
    replication_pad1d replication_pad2d replication_pad3d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    neg sign floor ceil trunc relu threshold_backward clamp clamp_min clamp_max hardtanh
    isnan nan_to_num
    eq ne lt le gt ge maximum minimum max min amax amin aminmax argmax argmin cummax cummin
    sort topk kthvalue median nanmedian mode _unique2 unique_consecutive searchsorted bucketize
    max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d
""")
"""They move, compare or convert values, and compute none."""

CONVERSIONS = _names("_to_copy copy")

REDUCING_EXACTLY = _names("sin cos")
"""They subtract the periods without error, so a large argument excuses nothing."""

PRODUCTS = _names("""
    mm bmm addmm baddbmm addbmm mv addmv dot vdot _addmm_activation _grouped_mm _scaled_mm
    _weight_int8pack_mm _int_mm
""")

CONVOLUTIONS = _names("""
    convolution _convolution convolution_backward cudnn_convolution miopen_convolution
    miopen_depthwise_convolution miopen_convolution_transpose miopen_convolution_relu
    miopen_convolution_add_relu conv_tbc
""")

ACCUMULATING = _names("""
    index_add index_put _index_put_impl _unsafe_index_put put scatter scatter_add scatter_reduce
    embedding_dense_backward _embedding_bag _embedding_bag_forward_only _embedding_bag_backward
    _embedding_bag_dense_backward cumsum col2im unfold_backward
    grid_sampler_2d_backward grid_sampler_3d_backward
""")
"""They may add each term to the output in the output's type, as atomics do."""

SUMS_OF_INPUTS = _names("""
    mm bmm addmm baddbmm mv addmv dot sum cumsum index_add index_put _index_put_impl scatter_add
    col2im
""")
"""They only multiply and add their inputs, so small integers give exact results."""

LAYERS = _names("""
    miopen_rnn miopen_rnn_backward _cudnn_rnn mkldnn_rnn_layer mkldnn_rnn_layer_backward
    _native_multi_head_attention _transformer_encoder_layer_fwd _trilinear _cdist_forward
    _euclidean_dist _cdist_backward _ctc_loss _ctc_loss_backward logcumsumexp index_reduce
""")
"""One call runs a chain of kernels or steps, and each of them rounds."""

SOLVERS = _names("""
    cholesky cholesky_solve cholesky_inverse triangular_solve lu_unpack geqrf ormqr
""")

SATURATING = _names("""
    gelu gelu_backward silu_backward mish mish_backward elu elu_backward softplus
    log_sigmoid_forward log_sigmoid_backward _log_softmax logsumexp binary_cross_entropy_with_logits
""")
"""Their formulas subtract from 1, which leaves an absolute error where the result is near 0."""


def is_attention(name: str) -> bool:
    return name.startswith("_scaled_dot_product")


def is_solver(name: str) -> bool:
    return name in SOLVERS or (name.lstrip("_").startswith("linalg_") and "norm" not in name)


def is_resampling(name: str) -> bool:
    return "upsample" in name or "grid_sampler" in name


def is_accumulating(name: str) -> bool:
    spreads = is_resampling(name) or "_pool" in name or "_pad" in name
    return name in ACCUMULATING or (spreads and name.endswith("_backward"))
