/* A library that shows that it has been loaded, by making the file MARK. */
#include <fcntl.h>
#include <unistd.h>

__attribute__((constructor)) static void loaded(void)
{
    close(open("MARK", O_CREAT | O_WRONLY, 0666));
}
