#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "storage/fd.h"

#include "pg/small_file.h"

#define MAX_FILE_BYTES ((off_t) 4 * 1024 * 1024)

static const char *
read_open_file(int file, Bytes *content)
{
	struct stat status;

	if (fstat(file, &status) < 0)
		return strerror(errno);
	if (!S_ISREG(status.st_mode))
		return "it is not a regular file";
	if (status.st_size > MAX_FILE_BYTES)
		return "it is larger than 4 MB";

	char *data = palloc_extended(status.st_size + 1, MCXT_ALLOC_NO_OOM);
	ssize_t len = data ? read(file, data, status.st_size) : -1;

	if (len < 0)
		return strerror(errno);
	data[len] = '\0';
	*content = (Bytes){data, (int32_t) len};
	return NULL;
}

const char *
read_small_file(const char *path, Bytes *content)
{
	/* Opening a named pipe would otherwise wait for a writer. */
	int file = BasicOpenFile(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (file < 0)
		return strerror(errno);

	const char *problem = read_open_file(file, content);

	close(file);
	return problem;
}
