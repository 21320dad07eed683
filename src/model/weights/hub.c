#include "model/weights/hub.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define WEIGHTS_FILE "model.safetensors"

enum { NO_SUCH_COMMAND = 127 }; /* the shell's status */

/* In the order that huggingface_hub looks at them. */
static cp_path cache_folder(void)
{
    static const struct {
        const char *variable, *below;
    } places[] = {
        {.variable = "HF_HUB_CACHE", .below = "."},
        {.variable = "HUGGINGFACE_HUB_CACHE", .below = "."},
        {.variable = "HF_HOME", .below = "hub"},
        {.variable = "XDG_CACHE_HOME", .below = "huggingface/hub"},
        {.variable = "HOME", .below = ".cache/huggingface/hub"},
    };
    for (size_t i = 0; i < CP_COUNT(places); i++) {
        const char *folder = getenv(places[i].variable);
        if (folder && *folder)
            return cp_path_join(folder, places[i].below);
    }
    return (cp_path){0};
}

/* The cache has models--OWNER--NAME/snapshots/REVISION/FILE, and .../refs/main holds the revision. */
static bool find_in_cache(const char *repository, cp_path *path)
{
    char name[160];
    const char *slash = strchr(repository, '/');
    snprintf(name, sizeof name, "models--%.*s--%s", (int)(slash - repository), repository, slash + 1);
    cp_path model = cp_path_join(cache_folder().text, name);
    cp_buffer revision = {0};
    bool has_revision =
        cp_read_file(cp_path_join(model.text, "refs/main").text, 100, &revision, NULL) == CP_OK;
    snprintf(name, sizeof name, "snapshots/%.40s/" WEIGHTS_FILE, cp_buffer_string(&revision));
    cp_buffer_free(&revision);
    *path = cp_path_join(model.text, name);
    return has_revision && cp_path_exists(path->text);
}

/* The client's last line is the file's path if it succeeds, and otherwise the reason. */
static int run_client(const char *repository, cp_path *last_line)
{
    char command[200];
    snprintf(command, sizeof command, "hf download --quiet %s " WEIGHTS_FILE " 2>&1 </dev/null", repository);
    FILE *output = popen(command, "re");
    if (!output)
        return -1;
    cp_path line;
    while (fgets(line.text, sizeof line.text, output)) {
        line.text[strcspn(line.text, "\r\n")] = 0;
        if (*line.text)
            *last_line = line;
    }
    int status = pclose(output);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

cp_status cd_fetch_weights(const char *repository, cd_events *events, cp_path *path, cp_error *error)
{
    if (find_in_cache(repository, path))
        return CP_OK;
    cd_note(events, "downloading %s from Hugging Face, into its cache", repository);
    *path = (cp_path){0};
    int status = run_client(repository, path);
    if (status == 0 && cp_path_exists(path->text))
        return CP_OK;
    const char *reason = status == NO_SUCH_COMMAND
                             ? "its client `hf` is missing, which `pip install huggingface_hub` installs"
                             : path->text;
    return cp_fail(error, CP_ERROR_IO,
                   "%s could not be downloaded from Hugging Face (%.160s); or else fetch "
                   "https://huggingface.co/%s/resolve/main/" WEIGHTS_FILE
                   " and pass it with --load-from in place of --pretrained",
                   repository, reason, repository);
}
