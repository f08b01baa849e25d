/* Runs the rest of its command line with the other of an administrator's two tokens: without
 * elevation if this process has it, and with it if not. Only Wine allows the second. */
#include <windows.h>

int main(void) {
    wchar_t *line = GetCommandLineW();
    for (int quoted = 0; *line && (quoted || *line != L' '); line++) quoted ^= *line == L'"';
    while (*line == L' ') line++;

    HANDLE own, linked;
    DWORD size, status;
    STARTUPINFOW startup = {.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES};
    startup.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
    startup.hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE);
    startup.hStdError = GetStdHandle(STD_ERROR_HANDLE);
    PROCESS_INFORMATION child;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &own) ||
        !GetTokenInformation(own, TokenLinkedToken, &linked, sizeof linked, &size) ||
        !CreateProcessAsUserW(linked, NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child))
        return 127;
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &status);
    return status;
}
