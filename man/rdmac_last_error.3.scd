rdmac_last_error(3)

# NAME

rdmac_last_error, rdmac_version - describe a failure, and the library

# SYNOPSIS

```
#include <rdmaclient.h>

const char *rdmac_last_error(void);
const char *rdmac_version(void);
```

# DESCRIPTION

*rdmac_last_error*() returns a description of this thread's last failed call. It
is valid until the thread's next failure. Its wording may change.

*rdmac_version*() returns the version of the library in use, such as "0.2.0".
The macros *RDMAC_VERSION_MAJOR*, *RDMAC_VERSION_MINOR* and *RDMAC_VERSION_PATCH*
give that of the header.

# SEE ALSO

*rdmaclient*(7), *rdmac_event_type*(3)
