/* CSPNeXt's channel attention:
 *
 *   mean[n, c] = the mean of in[n, c] over its pixels
 *   gate[n, c] = clamp((sum over k of weight[c, k] mean[n, k] + bias[c]) / 6 + 0.5, 0, 1)
 *   out[n, c, y, x] = gate[n, c] in[n, c, y, x]
 *
 * It saves all the means, and then all the gates. */
#ifndef CD_MODEL_OPS_CHANNEL_ATTENTION_H
#define CD_MODEL_OPS_CHANNEL_ATTENTION_H

enum { CD_ATTENTION_WEIGHT, CD_ATTENTION_BIAS };

#endif
