/* RTMDet-Ins as MMDetection builds it, under its parameter names. */
#ifndef CD_MODEL_FAMILIES_RTMDET_RTMDET_H
#define CD_MODEL_FAMILIES_RTMDET_RTMDET_H

#include "model/families/families.h"

extern const cd_family cd_rtmdet_ins;

#endif
