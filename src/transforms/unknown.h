/* What to say of a transform that is not among ours. */
#ifndef CP_TRANSFORMS_UNKNOWN_H
#define CP_TRANSFORMS_UNKNOWN_H

#include "base/error.h"
#include "base/suggest.h"

/* `suggestion` has been offered every known name. Returns CP_ERROR_ARGUMENT. */
cp_status cp_refuse_transform(const cp_suggestion *suggestion, cp_error *error);

#endif
