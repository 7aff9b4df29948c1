/* The simulated cards of a node, as runtime.c reads them from the variable STAND_IN_CARDS. */

#include <stddef.h>

struct card {
    char uuid[48], name[64], fault[96];
    int bus, major, minor, mebibytes;
    size_t used;
};

/* The card with this ordinal among those that CUDA_VISIBLE_DEVICES leaves, or NULL. */
struct card *stand_in_card(int ordinal);
/* The ordinal of the card that holds this address, or -1 for the host's memory. */
int stand_in_holder(const void *address);
/* The ordinal that this thread has chosen. */
int stand_in_current(void);
