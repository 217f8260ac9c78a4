/* Reads a device's current name from sysfs. See device_id.h. */
#include "lib/verbs/device_id.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/system.h"

int device_read_name(const struct ibv_device *device, char name[DEVICE_NAME_SIZE])
{
	char path[sizeof(device->dev_path) + sizeof("/ibdev")], line[DEVICE_NAME_SIZE + 1];
	int error;

	/* Unlike ibdev_path, dev_path does not contain the name. */
	snprintf(path, sizeof(path), "%s/ibdev", device->dev_path);
	error = system_read_text(path, line, sizeof(line));
	line[strcspn(line, "\n")] = '\0';
	if (error || !line[0])
		return error ? error : -ENODEV;
	text_copy(name, DEVICE_NAME_SIZE, line);
	return 0;
}
