/* For tests/peer/test_rotated.py: reads pairs of rotated boxes as raw floats, and prints the IoU of each. */
#include <stdio.h>

#include "base/rotated_box.h"

int main(int count, char **words)
{
    FILE *file = count == 2 ? fopen(words[1], "re") : NULL;
    if (!file)
        return 1;
    float pair[2][5];
    while (fread(pair, sizeof pair, 1, file) == 1)
        printf("%.9g\n", cp_rotated_iou(pair[0], pair[1]));
    return fclose(file) != 0;
}
