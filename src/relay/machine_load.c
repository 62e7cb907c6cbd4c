/* How busy the server's machine is.  The load average would take a minute to tell. */
#include "postgres.h"

#include <unistd.h>

#include "storage/fd.h"

#include "relay/machine_load.h"

#define READ_INTERVAL_US 250000

/* A high load spaces rounds out, which lowers the load.  A shorter average would oscillate. */
#define AVERAGED_SECONDS 1.0

/* Summed over all processors; 0 if it is hidden from us, which makes the machine look busy. */
static double
read_idle_seconds(void)
{
	FILE *file = AllocateFile("/proc/uptime", "r");
	char line[64];
	char *idle = file && fgets(line, sizeof(line), file) ? strchr(line, ' ') : NULL;

	if (file)
		FreeFile(file);
	return idle ? strtod(idle, NULL) : 0;
}

double
machine_load(int64 now_us)
{
	static int64 read_at_us;
	static double idle_seconds;
	static double load;

	if (now_us - read_at_us < READ_INTERVAL_US)
		return load;

	double seconds = (double) (now_us - read_at_us) / 1e6;
	double idle_now = read_idle_seconds();
	double busy = seconds - (idle_now - idle_seconds) / (double) sysconf(_SC_NPROCESSORS_ONLN);

	if (read_at_us != 0)
		load = (load * AVERAGED_SECONDS + busy) / (AVERAGED_SECONDS + seconds);
	idle_seconds = idle_now;
	read_at_us = now_us;
	return load;
}
