#include "model/parts/pafpn.h"

static int merge(const cd_builder *b, const cd_cspnext_size *size, cd_name path, int first, int second,
                 int channels)
{
    int both = cd_concat(b, (int[]){first, second}, 2);
    return cd_csp_layer(b, size, path, both, (cd_csp_settings){.channels = channels, .blocks = 3});
}

void cd_cspnext_pafpn(const cd_builder *b, const cd_cspnext_size *size, int *levels, int count)
{
    for (int i = 0; i < count - 1; i++) {
        int *coarse = &levels[count - 1 - i];
        int *fine = coarse - 1;
        int channels = cd_channels_of(b, *fine);
        *coarse = cd_silu_conv(b, cd_name_of("neck.reduce_layers.%d", i), *coarse, channels, 1, 1);
        int upsampled = cd_upsample_nearest(b, *coarse, *fine);
        *fine = merge(b, size, cd_name_of("neck.top_down_blocks.%d", i), upsampled, *fine, channels);
    }
    for (int i = 0; i < count - 1; i++) {
        int channels = cd_channels_of(b, levels[i]);
        int down = cd_silu_conv(b, cd_name_of("neck.downsamples.%d", i), levels[i], channels, 3, 2);
        levels[i + 1] =
            merge(b, size, cd_name_of("neck.bottom_up_blocks.%d", i), down, levels[i + 1], 2 * channels);
    }
    for (int i = 0; i < count; i++)
        levels[i] = cd_silu_conv(b, cd_name_of("neck.out_convs.%d", i), levels[i], cd_widen(size, 256), 3, 1);
}
