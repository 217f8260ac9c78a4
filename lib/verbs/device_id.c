#include "lib/verbs/device_id.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/util.h"

int device_read_name(const struct ibv_device *device, char name[DEVICE_NAME_SIZE])
{
	char path[sizeof(device->dev_path) + sizeof("/ibdev")], line[DEVICE_NAME_SIZE + 1] = "";
	int fd, error;

	/* Unlike ibdev_path, dev_path does not contain the name. */
	snprintf(path, sizeof(path), "%s/ibdev", device->dev_path);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	error = read(fd, line, sizeof(line) - 1) < 0 ? -errno : 0;
	close(fd);
	line[strcspn(line, "\n")] = '\0';
	if (error || !line[0])
		return error ? error : -ENODEV;
	text_copy(name, DEVICE_NAME_SIZE, line);
	return 0;
}
