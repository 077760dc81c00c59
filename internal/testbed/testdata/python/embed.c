// A program with Python inside, which calls back into it. With an argument, it never starts Python.
#include <Python.h>
#include <unistd.h>

__attribute__((noinline)) static PyObject *host_wait(PyObject *self, PyObject *args) {
	puts("ready");
	fflush(stdout);
	sleep(600);
	Py_RETURN_NONE;
}

int main(int argc, char **argv) {
	static PyMethodDef method = {"wait", host_wait, METH_NOARGS};
	if (argc > 1)
		host_wait(NULL, NULL);
	Py_Initialize();
	PyObject_SetAttrString(PyImport_AddModule("__main__"), "wait", PyCFunction_New(&method, NULL));
	PyRun_SimpleString("def plugin(): wait()\nplugin()");
	return Py_FinalizeEx();
}
